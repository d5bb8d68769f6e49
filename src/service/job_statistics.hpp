#pragma once

#include "base/comm.hpp"
#include "belay/statistics.hpp"

namespace belay::detail {

/// Collective.
JobStatistics gather_statistics(const Comm& comm, const Statistics& mine);

}  // namespace belay::detail
