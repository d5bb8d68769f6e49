#pragma once

#include <belay/options.hpp>

#include "mesh/team.hpp"
#include "run/settings.hpp"

namespace clamr {

/// Collective. The service's options: clamr_mini's defaults, then --config and the BELAY_*
/// variables, then the flags that were given. Changes no file. Throws UsageError.
belay::Options options_in_force(const Team& team, const Settings& settings);

}  // namespace clamr
