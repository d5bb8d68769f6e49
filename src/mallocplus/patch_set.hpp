#pragma once

#include <memory>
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

  /// Asks for the patches anew.
  const LivePatches& list(const ArraySpec& spec) {
    live.list(spec, lister ? lister : [&](AnyPatchList& list) { owned.list(spec, list); });
    return live;
  }
};

}  // namespace belay::detail
