#pragma once

#include "memory/pass.hpp"
#include "memory/snapshot.hpp"
#include "memory/state_change.hpp"

namespace belay::detail {

/// Local. Verifies the snapshot and prepares the change that goes back to it. Host arrays that
/// the registry owns are copied aside in the verifying pass, so that committing only swaps buffers.
/// Throws ErrorCode::damaged if a checksum fails.
StateChange prepare_rollback(Pass& pass, EntryTable& table, const Snapshot& snapshot,
                             const RollbackScope& scope = {});

/// Local. Throws ErrorCode::damaged if a checksum of this array fails. Not for patches.
void verify_saved_array(const Snapshot& snapshot, std::size_t array);

}  // namespace belay::detail
