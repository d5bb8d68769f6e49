#pragma once

#include "mesh/state.hpp"
#include "mesh/topology.hpp"
#include "solver/cell_steps.hpp"

namespace clamr {

/// With all peers. Marks more cells for refinement, so that neighbours will still differ by at
/// most one level. `marks` has room for the ghosts' marks, which it fetches.
void spread_refinement(const State& state, Topology& topology, Mark* marks);

/// Local. Splits the marked cells, and merges the marked families where that keeps the balance.
/// Returns false, with the state untouched, if there is nothing to do.
bool apply_marks(State& state, const Neighbours& mesh, Mark* marks);

/// Local. The same for water that the host cannot reach: it only fills the state's next cells, and
/// says where each gets its water. Returns their number, or 0 if there is nothing to do.
Index plan_regrid(State& state, const Neighbours& mesh, Mark* marks, Scratch<Descent>& descents);

}  // namespace clamr
