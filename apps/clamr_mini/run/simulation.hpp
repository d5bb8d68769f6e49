#pragma once

#include <belay/registry.hpp>

#include "io/report.hpp"
#include "run/settings.hpp"

namespace clamr {

class Backend;

/// Collective. Runs to the end under belay's protection, and returns the same report on all ranks.
/// A failure is in the report; only UsageError is thrown. A `backend` stands in for CUDA.
Report simulate(const Team& team, const Settings& settings,
                belay::RegistryOptions registry_options = {},
                std::shared_ptr<Backend> backend = {});

}  // namespace clamr
