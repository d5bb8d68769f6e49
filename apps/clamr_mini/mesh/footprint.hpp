#pragma once

#include "mesh/team.hpp"

namespace clamr {

/// Collective. Throws ErrorCode::limit_exceeded if a run on this many cells cannot fit. Linux would
/// grant the memory, and kill the job when it is touched.
void require_memory(const Team& team, double cells);

}  // namespace clamr
