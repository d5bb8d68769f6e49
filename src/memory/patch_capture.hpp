#pragma once

#include <memory>

#include "mallocplus/entry.hpp"
#include "memory/capture.hpp"
#include "memory/pass.hpp"
#include "memory/saved_patches.hpp"
#include "memory/snapshot_memory.hpp"

// Both calls list the entry's patches, and add to the pass the jobs for those that have changed.

namespace belay::detail {

/// The copy is complete once the pass has run and finish_patch_copy() was called.
std::shared_ptr<SavedPatches> plan_patch_copy(Pass& pass, Entry& entry, SnapshotMemory& memory,
                                              const CaptureOptions& options);
/// If it has passed its checks, later copies share from it.
void finish_patch_copy(Entry& entry, const std::shared_ptr<SavedPatches>& copy, bool is_good);

void plan_patch_check(Pass& pass, Entry& entry, DeclaredSums* sums);

}  // namespace belay::detail
