#pragma once

#include <optional>

#include "mallocplus/entry.hpp"
#include "memory/pass.hpp"
#include "memory/saved_patches.hpp"

namespace belay::detail {

/// Saved patches on their way back into a name.
class PatchDelivery {
 public:
  /// Writes the values into the patches. It may be collective.
  using Filler = std::function<void(const LivePatches&)>;

  /// Does all that can fail outside the application's callbacks, and changes nothing. `target` is
  /// null for a name that has yet to be made. With `zeros` or a filler, only the shapes are taken
  /// from `saved`. What `is_taken_back` will have the saved shapes without being allocated.
  PatchDelivery(Spaces& spaces, SpecPtr spec, PatchSet* target, const SavedPatches& saved,
                bool zeros, Filler filler = {}, bool is_taken_back = false);

  /// Gives the set the saved keys and shapes.
  void allocate(PatchSet& set);
  /// Adds the jobs that fill them. This delivery must last until the pass has run.
  void fill(Entry& entry, PatchSet& set, Pass& pass) const;

 private:
  void bring_within_reach(Slab& slab) const;
  void require_saved_shapes(const LivePatches& live) const;

  Spaces* spaces_;
  SpecPtr spec_;
  SavedPatches saved_;
  Buffer zeros_;
  Filler filler_;
  bool is_taken_back_;
  bool keeps_owned_ = false;
  OwnedPatches owned_;
  std::vector<PatchInfo> wanted_;
};

/// Adds the jobs that verify every piece.
void plan_patch_verification(Pass& pass, const ArraySpec& spec, const SavedPatches& saved,
                             DeviceContext* gpu);

}  // namespace belay::detail
