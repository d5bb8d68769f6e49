#pragma once

#include "solver/solver.hpp"

namespace clamr {

enum class Problem {
  circle,  ///< CLAMR's own: depth 80 within a radius of 6 N / 128, and 10 outside.
  dam,     ///< Depth 80 where x < 0, and 10 elsewhere.
  hump,    ///< A smooth hump of height 1 on a depth of 10.
};

/// Roughly how many cells a problem starts with.
double estimate_cells(Problem problem, const Grid& grid);

/// Collective. Makes the mesh and the water at rest on state.grid, with jumps refined fully.
void set_up(Problem problem, const Team& team, State& state, Solver& solver);

}  // namespace clamr
