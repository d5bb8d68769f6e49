#pragma once

#include "belay/statistics.hpp"
#include "comm/comm.hpp"

namespace belay::detail {

/// Collective.
JobStatistics gather_statistics(const Comm& comm, const Statistics& mine);

}  // namespace belay::detail
