#pragma once

#include <belay/registry.hpp>

#include "io/report.hpp"
#include "run/settings.hpp"

namespace clamr {

/// Collective. Runs to the end under belay's protection, and returns the same report on all ranks.
/// A failure is in the report; only UsageError is thrown.
Report simulate(const Team& team, const Settings& settings,
                const belay::RegistryOptions& registry_options = {});

}  // namespace clamr
