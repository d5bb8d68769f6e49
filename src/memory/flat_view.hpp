#pragma once

#include <memory>

#include "comm/comm.hpp"
#include "memory/snapshot.hpp"

namespace belay::detail {

/// Collective, with two collectives if it has patches and else none. The snapshot as slower levels
/// store it: see base/patch_format.hpp.
std::shared_ptr<const SnapshotView> flatten(const Comm& comm,
                                            std::shared_ptr<const Snapshot> snapshot);

}  // namespace belay::detail
