#pragma once

// The scheme, one cell or face at a time: MUSCL-Hancock with the monotonised central limiter and
// HLL fluxes. Each function only gathers, and only uses operations that IEEE 754 rounds exactly.
// A plain cell and a seam with the same neighbours get the same bits, so that it does not matter
// where the mesh is cut between ranks.

#include <cmath>

#include "mesh/views.hpp"

namespace clamr {

inline constexpr double gravity = 9.80;
inline constexpr double refine_above = 0.10;
inline constexpr double coarsen_below = 0.05;

/// Changes across one cell width.
struct Slopes {
  Water x{};
  Water y{};
};

/// A cell's water half a step later, and its slopes.
struct Prediction {
  Water middle{};
  Slopes slopes{};
};

struct Predictions {
  Fields middle{};
  std::array<Fields, 2> slope{};  ///< By axis.

  CLAMR_INLINE Prediction operator[](Index row) const {
    return {middle[row], {slope[0][row], slope[1][row]}};
  }
  CLAMR_INLINE void set(Index row, const Prediction& prediction) const {
    middle.set(row, prediction.middle);
    slope[0].set(row, prediction.slopes.x);
    slope[1].set(row, prediction.slopes.y);
  }
};

/// By axis, the flux through each cell's west or south side, if that is Border::same.
using Fluxes = std::array<Fields, 2>;

CLAMR_INLINE double smaller(double a, double b) { return a < b ? a : b; }
CLAMR_INLINE double larger(double a, double b) { return a > b ? a : b; }
CLAMR_INLINE double cells_per_unit(std::int32_t level) { return 1 << level; }

/// Exchanges the momenta for axis 1, so that u is the one along `axis`. Its own inverse.
CLAMR_INLINE Water turned(Water w, int axis) { return axis == 0 ? w : Water{w.h, w.v, w.u}; }
CLAMR_INLINE Water mirrored(Water w, int axis) {
  return axis == 0 ? Water{w.h, -w.u, w.v} : Water{w.h, w.u, -w.v};
}

// Slopes and the half step.

CLAMR_INLINE double limited(double before, double after) {
  const double central = 0.5 * (before + after);
  const double most = larger(2 * smaller(before, after), 0);
  const double least = smaller(2 * larger(before, after), 0);
  return larger(smaller(central, most), least);
}
CLAMR_INLINE Water limited(Water before, Water after) {
  return {limited(before.h, after.h), limited(before.u, after.u), limited(before.v, after.v)};
}

CLAMR_INLINE Slopes plain_slopes(const ConstFields& water, const Neighbours& mesh, Index row) {
  const Water own = water[row];
  return {limited(own - water[mesh.next[west][row]], water[mesh.next[east][row]] - own),
          limited(own - water[mesh.next[south][row]], water[mesh.next[north][row]] - own)};
}

/// The water across a side: a mirror image at a wall, and the mean of two finer cells.
CLAMR_INLINE Water water_across(const ConstFields& water, const Stencil& cell, int side) {
  const Across& across = cell.across[side];
  if (across.border == Border::wall) return mirrored(water[cell.row], side / 2);
  if (across.border != Border::finer) return water[across.rows[0]];
  return 0.5 * (water[across.rows[0]] + water[across.rows[1]]);
}

/// One over the distance to the centre of what lies across a border, in widths of this cell.
CLAMR_INLINE double nearness(Border border) {
  if (border == Border::finer) return 4.0 / 3;
  return border == Border::coarser_low || border == Border::coarser_high ? 2.0 / 3 : 1;
}

CLAMR_INLINE Water slope_between(const ConstFields& water, const Stencil& cell, int low, int high) {
  const Water own = water[cell.row];
  return limited(nearness(cell.across[low].border) * (own - water_across(water, cell, low)),
                 nearness(cell.across[high].border) * (water_across(water, cell, high) - own));
}

CLAMR_INLINE Slopes seam_slopes(const ConstFields& water, const Stencil& cell) {
  return {slope_between(water, cell, west, east), slope_between(water, cell, south, north)};
}

/// 1 if the slopes leave water in every corner of a cell of this depth, and 0 if they must go.
CLAMR_INLINE double wet_everywhere(double depth, const Slopes& slopes) {
  return std::fabs(slopes.x.h) + std::fabs(slopes.y.h) < 2 * depth ? 1.0 : 0.0;
}

/// `courant` is the time step over the cell's width.
CLAMR_INLINE Prediction predict(Water own, const Slopes& slopes, double courant) {
  const double per_depth = 1 / own.h;
  const double u = own.u * per_depth;
  const double v = own.v * per_depth;
  const double wave_squared = gravity * own.h;
  const Water x = slopes.x;
  const Water y = slopes.y;
  const Water divergence{
      x.u + y.v, (wave_squared - u * u) * x.h + 2 * u * x.u + (v * y.u + u * y.v - u * v * y.h),
      (wave_squared - v * v) * y.h + 2 * v * y.v + (u * x.v + v * x.u - u * v * x.h)};
  const Water change = 0.5 * courant * divergence;
  const double keep = wet_everywhere(own.h - change.h, slopes);
  return {own - keep * change, {keep * x, keep * y}};
}

// Fluxes and the full step.

/// Through a face across `axis`, from the water on its low and high side.
CLAMR_INLINE Water hll_flux(Water low, Water high, int axis) {
  const Water a = turned(low, axis);
  const Water b = turned(high, axis);
  const double speed_a = a.u / a.h;
  const double speed_b = b.u / b.h;
  const double wave_a = std::sqrt(gravity * a.h);
  const double wave_b = std::sqrt(gravity * b.h);
  const double slowest = smaller(smaller(speed_a - wave_a, speed_b - wave_b), 0);
  const double fastest = larger(larger(speed_a + wave_a, speed_b + wave_b), 0);
  const Water flux_a{a.u, a.u * speed_a + 0.5 * gravity * a.h * a.h, a.v * speed_a};
  const Water flux_b{b.u, b.u * speed_b + 0.5 * gravity * b.h * b.h, b.v * speed_b};
  // As a correction to the mean, so that equal states give exactly their own flux.
  const double per_spread = 1 / (fastest - slowest);
  const Water upwinding =
      0.5 * (fastest + slowest) * (flux_a - flux_b) + slowest * fastest * (b - a);
  return turned(0.5 * (flux_a + flux_b) + per_spread * upwinding, axis);
}

/// A cell's water in the middle of one of its sides.
CLAMR_INLINE Water at_side(const Predictions& predicted, Index row, int side) {
  return predicted.middle[row] + (side % 2 == 0 ? -0.5 : 0.5) * predicted.slope[side / 2][row];
}

/// The same in the middle of one half of the side.
CLAMR_INLINE Water at_half_side(const Predictions& predicted, Index row, int side, int half) {
  return at_side(predicted, row, side) +
         (half == 0 ? -0.25 : 0.25) * predicted.slope[1 - side / 2][row];
}

CLAMR_INLINE Water flux_at(int side, Water inside, Water outside) {
  return side % 2 == 0 ? hll_flux(outside, inside, side / 2) : hll_flux(inside, outside, side / 2);
}

CLAMR_INLINE Water plain_flux(const Predictions& predicted, Index row, int side, Index neighbour) {
  return flux_at(side, at_side(predicted, row, side), at_side(predicted, neighbour, side ^ 1));
}

/// The mean flux through a side. At a level jump both cells work out the fluxes of the same two
/// fine faces, so what leaves one enters the other.
CLAMR_INLINE Water seam_flux(const Predictions& predicted, const Fluxes& fluxes,
                             const Stencil& cell, int side) {
  const Across& across = cell.across[side];
  const Index other = across.rows[0];
  if (across.border == Border::same) return fluxes[side / 2][side % 2 == 0 ? cell.row : other];
  if (across.border == Border::finer) {
    return 0.5 * (flux_at(side, at_half_side(predicted, cell.row, side, 0),
                          at_side(predicted, other, side ^ 1)) +
                  flux_at(side, at_half_side(predicted, cell.row, side, 1),
                          at_side(predicted, across.rows[1], side ^ 1)));
  }
  const Water inside = at_side(predicted, cell.row, side);
  Water outside = mirrored(inside, side / 2);
  if (across.border == Border::same_ghost) {
    outside = at_side(predicted, other, side ^ 1);
  } else if (across.border != Border::wall) {
    outside = at_half_side(predicted, other, side ^ 1, across.border == Border::coarser_high);
  }
  return flux_at(side, inside, outside);
}

CLAMR_INLINE Water advanced(Water own, double courant, Water flux_west, Water flux_east,
                            Water flux_south, Water flux_north) {
  return own - courant * ((flux_east - flux_west) + (flux_north - flux_south));
}

// The time step and the energy.

/// Cell widths that waves cross in unit time, along both axes together. The scheme is stable while
/// this times the time step is at most 1.
CLAMR_INLINE double crossing_rate(Water own, std::int32_t level) {
  const double flow = (std::fabs(own.u) + std::fabs(own.v)) * (1 / own.h);
  return (flow + 2 * std::sqrt(gravity * own.h)) * cells_per_unit(level);
}

/// A cell's energy above that of still water.
CLAMR_INLINE double wave_energy(Water own, std::int32_t level, double mean_depth) {
  const double height = own.h - mean_depth;
  const double twice = gravity * height * height + (own.u * own.u + own.v * own.v) * (1 / own.h);
  return 0.5 * twice * cell_area(level);
}

// Regridding.

/// CLAMR's rule, given the depth across each side.
CLAMR_INLINE Mark mark_for(double depth, double to_west, double to_east, double to_south,
                           double to_north, std::int32_t level, std::int32_t finest) {
  const double jump = larger(larger(std::fabs(to_west - depth), std::fabs(to_east - depth)),
                             larger(std::fabs(to_south - depth), std::fabs(to_north - depth)));
  const int steep = jump > refine_above * depth;
  const int flat = jump < coarsen_below * depth;
  return static_cast<Mark>((steep & int{level < finest}) - (flat & int{level > 0}));
}

/// The water of one of a cell's four children, whose mean is the cell's own.
CLAMR_INLINE Water child_water(Water own, const Slopes& slopes, int which) {
  const Water offset =
      ((which & 1) != 0 ? 0.25 : -0.25) * slopes.x + ((which & 2) != 0 ? 0.25 : -0.25) * slopes.y;
  return own + wet_everywhere(own.h, slopes) * offset;
}

CLAMR_INLINE Water parent_water(const ConstFields& water, Index first_child) {
  return 0.25 * ((water[first_child] + water[first_child + 3]) +
                 (water[first_child + 1] + water[first_child + 2]));
}

}  // namespace clamr
