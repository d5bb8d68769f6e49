#include "solver/kernels.hpp"

#include <algorithm>
#include <bit>

// Vector code is chosen at run time, and gives the same bits as scalar code. The choice is made
// before ThreadSanitizer is ready.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__)
#define CLAMR_KERNEL [[gnu::target_clones("avx2", "default")]]
#else
#define CLAMR_KERNEL
#endif

#ifdef __clang__
#define CLAMR_INDEPENDENT _Pragma("clang loop interleave(assume_safety)")
#else
#define CLAMR_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace clamr {
namespace {

// Leaves the nearest whole number in the low bits, a conversion that vector units can do. What is
// negative or NaN counts as nothing: the checks on the arrays name those cells.
CLAMR_INLINE double shifted(double units) {
  constexpr double most = 0x1p46;
  return smaller(larger(units, 0), most) + 0x1p52;
}

}  // namespace

CLAMR_KERNEL Survey survey_cells(ConstFields water, const std::int32_t* level, Index count,
                                 double mean_depth, double energy_unit) {
  const double per_unit = 1 / energy_unit;
  std::int64_t fastest = 0;  // Positive doubles are ordered as their bits are.
  std::uint64_t energy = 0;
  // The compiler vectorises the arithmetic only if the sums have a loop of their own.
  constexpr Index chunk = 256;
  std::array<double, chunk> rates{};
  std::array<double, chunk> energies{};
  for (Index first = 0; first < count; first += chunk) {
    const Index rows = std::min(chunk, count - first);
    for (Index at = 0; at < rows; ++at) {
      const Water own = water[first + at];
      rates[at] = crossing_rate(own, level[first + at]);
      energies[at] = shifted(wave_energy(own, level[first + at], mean_depth) * per_unit);
    }
    for (Index at = 0; at < rows; ++at) {
      fastest = std::max(fastest, std::bit_cast<std::int64_t>(rates[at]));
      energy += std::bit_cast<std::uint64_t>(energies[at]);
    }
  }
  energy -= count * std::bit_cast<std::uint64_t>(shifted(0));
  return {std::bit_cast<double>(fastest), energy};
}

CLAMR_KERNEL void mark_cells(ConstFields water, const std::int32_t* level, Neighbours mesh,
                             std::int32_t finest, Mark* marks) {
  const double* h = water.h;
  CLAMR_INDEPENDENT
  for (Index row = 0; row < mesh.cells; ++row) {
    marks[row] = mark_for(h[row], h[mesh.next[west][row]], h[mesh.next[east][row]],
                          h[mesh.next[south][row]], h[mesh.next[north][row]], level[row], finest);
  }
  for (Index at = 0; at < mesh.seam_count; ++at) {
    const Stencil& seam = mesh.seams[at];
    marks[seam.row] =
        mark_for(h[seam.row], water_across(water, seam, west).h, water_across(water, seam, east).h,
                 water_across(water, seam, south).h, water_across(water, seam, north).h,
                 level[seam.row], finest);
  }
}

CLAMR_KERNEL void predict_cells(ConstFields water, const std::int32_t* level, Neighbours mesh,
                                double dt, Predictions predicted) {
  CLAMR_INDEPENDENT
  for (Index row = 0; row < mesh.cells; ++row) {
    predicted.set(
        row, predict(water[row], plain_slopes(water, mesh, row), dt * cells_per_unit(level[row])));
  }
  for (Index at = 0; at < mesh.seam_count; ++at) {
    const Stencil& seam = mesh.seams[at];
    predicted.set(seam.row, predict(water[seam.row], seam_slopes(water, seam),
                                    dt * cells_per_unit(level[seam.row])));
  }
}

CLAMR_KERNEL void compute_fluxes(Predictions predicted, Neighbours mesh, Fluxes fluxes) {
  CLAMR_INDEPENDENT
  for (Index row = 0; row < mesh.cells; ++row) {
    fluxes[0].set(row, plain_flux(predicted, row, west, mesh.next[west][row]));
  }
  CLAMR_INDEPENDENT
  for (Index row = 0; row < mesh.cells; ++row) {
    fluxes[1].set(row, plain_flux(predicted, row, south, mesh.next[south][row]));
  }
}

CLAMR_KERNEL void advance_cells(ConstFields water, const std::int32_t* level, Neighbours mesh,
                                double dt, Predictions predicted, Fluxes fluxes, Fields result) {
  CLAMR_INDEPENDENT
  for (Index row = 0; row < mesh.cells; ++row) {
    result.set(row, advanced(water[row], dt * cells_per_unit(level[row]), fluxes[0][row],
                             fluxes[0][mesh.next[east][row]], fluxes[1][row],
                             fluxes[1][mesh.next[north][row]]));
  }
  for (Index at = 0; at < mesh.seam_count; ++at) {
    const Stencil& seam = mesh.seams[at];
    result.set(seam.row, advanced(water[seam.row], dt * cells_per_unit(level[seam.row]),
                                  seam_flux(predicted, fluxes, seam, west),
                                  seam_flux(predicted, fluxes, seam, east),
                                  seam_flux(predicted, fluxes, seam, south),
                                  seam_flux(predicted, fluxes, seam, north)));
  }
}

}  // namespace clamr
