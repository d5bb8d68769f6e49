#pragma once

#include "mesh/state.hpp"
#include "mesh/team.hpp"

namespace clamr {

/// Collective. Throws ErrorCode::damaged unless the cells of all ranks cover the grid exactly once,
/// in the curve's order.
void check_tiling(const Team& team, const State& state);

}  // namespace clamr
