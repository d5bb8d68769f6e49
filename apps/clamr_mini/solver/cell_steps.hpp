#pragma once

// What each pass of a step does to one cell, plain or on a seam. The CPU's loops and the GPU's
// threads both call these, which is why they give the same bits.

#include "solver/numerics.hpp"

namespace clamr {

/// A maximum and an integer sum, so that neither depends on the order of the cells.
struct Survey {
  double fastest_rate = 0;
  std::uint64_t energy = 0;  ///< In whole units.

  CLAMR_INLINE void add(const Survey& part) {
    fastest_rate = larger(part.fastest_rate, fastest_rate);
    energy += part.energy;
  }
};

/// Leaves the nearest whole number in the low bits, a conversion that vector units can do. What is
/// negative or NaN counts as nothing: the checks on the arrays name those cells.
CLAMR_INLINE double shifted(double units) {
  constexpr double most = 0x1p46;
  return smaller(larger(units, 0), most) + 0x1p52;
}

/// The state that a pass reads.
struct Scene {
  ConstFields water{};
  const std::int32_t* level = nullptr;
  Neighbours mesh{};

  [[nodiscard]] CLAMR_INLINE double courant(Index row, double dt) const {
    return dt * cells_per_unit(level[row]);
  }

  [[nodiscard]] CLAMR_INLINE Mark mark(Index row, std::int32_t finest) const {
    const double* h = water.h;
    return mark_for(h[row], h[mesh.next[west][row]], h[mesh.next[east][row]],
                    h[mesh.next[south][row]], h[mesh.next[north][row]], level[row], finest);
  }
  [[nodiscard]] CLAMR_INLINE Mark mark(const Stencil& seam, std::int32_t finest) const {
    return mark_for(water.h[seam.row], water_across(water, seam, west).h,
                    water_across(water, seam, east).h, water_across(water, seam, south).h,
                    water_across(water, seam, north).h, level[seam.row], finest);
  }

  [[nodiscard]] CLAMR_INLINE Prediction prediction(Index row, double dt) const {
    return predict(water[row], plain_slopes(water, mesh, row), courant(row, dt));
  }
  [[nodiscard]] CLAMR_INLINE Prediction prediction(const Stencil& seam, double dt) const {
    return predict(water[seam.row], seam_slopes(water, seam), courant(seam.row, dt));
  }

  [[nodiscard]] CLAMR_INLINE Water next(Index row, double dt, const Fluxes& fluxes) const {
    return advanced(water[row], courant(row, dt), fluxes[0][row], fluxes[0][mesh.next[east][row]],
                    fluxes[1][row], fluxes[1][mesh.next[north][row]]);
  }
  [[nodiscard]] CLAMR_INLINE Water next(const Stencil& seam, double dt, const Fluxes& fluxes,
                                        const Predictions& predicted) const {
    return advanced(
        water[seam.row], courant(seam.row, dt), seam_flux(predicted, fluxes, seam, west),
        seam_flux(predicted, fluxes, seam, east), seam_flux(predicted, fluxes, seam, south),
        seam_flux(predicted, fluxes, seam, north));
  }
};

/// Where a cell's water comes from in a regrid: a former row, and how.
struct Descent {
  // Kinds 0 to 3 are the children.
  static constexpr std::uint32_t kept = 4;
  static constexpr std::uint32_t merged = 5;

  std::uint32_t bits = 0;

  static Descent of(Index row, std::uint32_t kind) {
    return {static_cast<std::uint32_t>(row) << 3 | kind};
  }
  [[nodiscard]] CLAMR_INLINE Index row() const { return static_cast<Index>(bits >> 3); }
  [[nodiscard]] CLAMR_INLINE std::uint32_t kind() const { return bits & 7; }
};
static_assert(max_cells_per_rank <= std::uint64_t{1} << 29);

}  // namespace clamr
