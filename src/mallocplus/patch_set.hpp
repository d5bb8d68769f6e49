#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "mallocplus/live_patches.hpp"
#include "mallocplus/owned_patches.hpp"

namespace belay::detail {

class SavedPatches;

/// What stands behind a name of patches: the application's callbacks, or else `owned`.
struct PatchSet {
  PatchLister lister;
  PatchAllocator allocator;
  OwnedPatches owned;

  LivePatches live;
  /// Its copies since it was last restored, oldest first. The newest that a snapshot still holds
  /// lends the unchanged patches to the next.
  std::vector<std::weak_ptr<const SavedPatches>> copies;
  std::uint64_t restores_before_copies = 0;  ///< See EntryTable::restores.
  /// The SavedPatches::key_hash of a field when its boxes last fitted those of the other ranks.
  std::optional<std::uint64_t> fitting_boxes;

  /// Asks for the patches anew.
  const LivePatches& list(const ArraySpec& spec) { return list_into(live, spec); }
  const LivePatches& list_into(LivePatches& patches, const ArraySpec& spec) const {
    if (lister) {
      patches.list(spec, lister);
    } else {
      patches.list(spec, [&](AnyPatchList& list) { owned.list(spec, list); });
    }
    return patches;
  }
  /// Whether a restore cannot give it other patches than it has.
  [[nodiscard]] bool is_fixed() const { return lister && !allocator; }
};

}  // namespace belay::detail
