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

CLAMR_KERNEL void mark_cells(Scene scene, std::int32_t finest, Mark* marks) {
  const Neighbours& mesh = scene.mesh;
  CLAMR_INDEPENDENT
  for (Index row = 0; row < mesh.cells; ++row) marks[row] = scene.mark(row, finest);
  for (Index at = 0; at < mesh.seam_count; ++at) {
    marks[mesh.seams[at].row] = scene.mark(mesh.seams[at], finest);
  }
}

CLAMR_KERNEL void predict_cells(Scene scene, double dt, Predictions predicted) {
  const Neighbours& mesh = scene.mesh;
  CLAMR_INDEPENDENT
  for (Index row = 0; row < mesh.cells; ++row) predicted.set(row, scene.prediction(row, dt));
  for (Index at = 0; at < mesh.seam_count; ++at) {
    predicted.set(mesh.seams[at].row, scene.prediction(mesh.seams[at], dt));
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

CLAMR_KERNEL void advance_cells(Scene scene, double dt, Predictions predicted, Fluxes fluxes,
                                Fields result) {
  const Neighbours& mesh = scene.mesh;
  CLAMR_INDEPENDENT
  for (Index row = 0; row < mesh.cells; ++row) result.set(row, scene.next(row, dt, fluxes));
  for (Index at = 0; at < mesh.seam_count; ++at) {
    result.set(mesh.seams[at].row, scene.next(mesh.seams[at], dt, fluxes, predicted));
  }
}

}  // namespace clamr
