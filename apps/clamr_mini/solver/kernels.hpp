#pragma once

// The loops that apply numerics.hpp to all of a rank's cells. They neither allocate nor
// communicate. Views are passed by value, which tells the compiler that no store changes them.

#include "solver/numerics.hpp"

namespace clamr {

/// A maximum and an integer sum, so that neither depends on the order of the cells.
struct Survey {
  double fastest_rate = 0;
  std::uint64_t energy = 0;  ///< In whole units.
};

Survey survey_cells(ConstFields water, const std::int32_t* level, Index count, double mean_depth,
                    double energy_unit);

/// Needs the ghosts' water.
void mark_cells(ConstFields water, const std::int32_t* level, Neighbours mesh, std::int32_t finest,
                Mark* marks);

/// Needs the ghosts' water.
void predict_cells(ConstFields water, const std::int32_t* level, Neighbours mesh, double dt,
                   Predictions predicted);

void compute_fluxes(Predictions predicted, Neighbours mesh, Fluxes fluxes);

/// Needs the ghosts' predictions.
void advance_cells(ConstFields water, const std::int32_t* level, Neighbours mesh, double dt,
                   Predictions predicted, Fluxes fluxes, Fields result);

}  // namespace clamr
