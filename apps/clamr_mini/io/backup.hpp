#pragma once

#include <belay/checkpoint.hpp>

#include "solver/solver.hpp"

namespace clamr {

// A checkpoint is restored in two stages, so that a wrong grid is found before any cell is read.
// Both are collective. Errors name the file, and are the same on all ranks.

/// Restores state.grid alone. Throws unless the checkpoint is one of clamr_mini's.
void restore_grid(belay::Checkpoint& checkpoint, State& state);

/// Restores the rest, checks that it makes sense, and has the solver take it up.
void restore_cells(belay::Checkpoint& checkpoint, const Team& team, State& state, Solver& solver);

}  // namespace clamr
