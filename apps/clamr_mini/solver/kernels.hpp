#pragma once

// The CPU's loops, which apply cell_steps.hpp to all of a rank's cells. They neither allocate nor
// communicate. Views are passed by value, which tells the compiler that no store changes them.

#include "solver/cell_steps.hpp"

namespace clamr {

Survey survey_cells(ConstFields water, const std::int32_t* level, Index count, double mean_depth,
                    double energy_unit);

/// Needs the ghosts' water.
void mark_cells(Scene scene, std::int32_t finest, Mark* marks);

/// Needs the ghosts' water.
void predict_cells(Scene scene, double dt, Predictions predicted);

void compute_fluxes(Predictions predicted, Neighbours mesh, Fluxes fluxes);

/// Needs the ghosts' predictions.
void advance_cells(Scene scene, double dt, Predictions predicted, Fluxes fluxes, Fields result);

}  // namespace clamr
