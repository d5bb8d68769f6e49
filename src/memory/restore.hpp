#pragma once

#include "memory/pass.hpp"
#include "memory/snapshot.hpp"
#include "memory/state_change.hpp"

namespace belay::detail {

/// Local. Verifies the snapshot and prepares the change that goes back to it. Host arrays that
/// the registry owns are copied aside in the verifying pass, so that committing only swaps buffers.
/// Throws ErrorCode::damaged if a checksum fails.
/// With `as_restart`, kept and zeroed arrays go back like all others.
StateChange prepare_rollback(Pass& pass, EntryTable& table, const Snapshot& snapshot,
                             bool as_restart = false);

}  // namespace belay::detail
