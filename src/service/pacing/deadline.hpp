#pragma once

#include <optional>

#include "base/log.hpp"
#include "belay/options.hpp"

namespace belay::detail {

/// The seconds since this process began, or 0 if the system does not say.
double process_age();

/// Local. The seconds until the earlier of stop.wall_time and the end of the Slurm job, for a
/// process of this age. Throws if Slurm's variable is not a time.
std::optional<double> seconds_left(const StopOptions& options, double age, const Log& log);

}  // namespace belay::detail
