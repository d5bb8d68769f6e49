#pragma once

#include <optional>
#include <string>

#include "belay/verdict.hpp"
#include "memory/pass_job.hpp"

namespace belay::detail {

/// A fault whose reason names the element so far: "H[12]", "rho[patch 7][12]" or
/// "u.rho at cell (53, 70, 19) of level 2". `index` counts within the patch, if there is one.
Fault fault_at(const ArraySpec& spec, std::uint64_t index,
               const std::optional<PatchInfo>& patch = {});

/// For a job that has found a bad element.
Fault fault_found_by(const PassJob& job);

}  // namespace belay::detail
