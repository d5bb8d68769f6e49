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

}  // namespace belay::detail
