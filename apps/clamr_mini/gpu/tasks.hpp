#pragma once

// The GPU's kernels. Each is a function of one item that writes only what belongs to that item, and
// reads nothing that another item writes. So they need no atomics and no barriers, give the same
// result in any order, and can be tested in a loop on the host. All pointers are to device memory.

#include <variant>

#include "solver/cell_steps.hpp"

namespace clamr {

struct MarkTask {
  Scene scene;
  std::int32_t finest;
  Mark* marks;

  CLAMR_INLINE void operator()(Index row) const {
    const Stencil* seam = scene.mesh.seam(row);
    marks[row] = seam != nullptr ? scene.mark(*seam, finest) : scene.mark(row, finest);
  }
};

/// `scene` is the mesh before the regrid, and the items are the cells after it.
struct RemapTask {
  Scene scene;
  const Descent* descents;
  Fields result;

  CLAMR_INLINE void operator()(Index to) const {
    const Index row = descents[to].row();
    const std::uint32_t kind = descents[to].kind();
    if (kind == Descent::kept) {
      result.set(to, scene.water[row]);
    } else if (kind == Descent::merged) {
      result.set(to, parent_water(scene.water, row));
    } else {
      const Slopes slopes = seam_slopes(scene.water, scene.mesh.stencil(row));
      result.set(to, child_water(scene.water[row], slopes, static_cast<int>(kind)));
    }
  }
};

struct PredictTask {
  Scene scene;
  double dt;
  Predictions predicted;

  CLAMR_INLINE void operator()(Index row) const {
    const Stencil* seam = scene.mesh.seam(row);
    predicted.set(row, seam != nullptr ? scene.prediction(*seam, dt) : scene.prediction(row, dt));
  }
};

struct FluxTask {
  Neighbours mesh;
  Predictions predicted;
  Fluxes fluxes;

  CLAMR_INLINE void operator()(Index row) const {
    fluxes[0].set(row, plain_flux(predicted, row, west, mesh.next[west][row]));
    fluxes[1].set(row, plain_flux(predicted, row, south, mesh.next[south][row]));
  }
};

struct AdvanceTask {
  Scene scene;
  double dt;
  Predictions predicted;
  Fluxes fluxes;
  Fields result;

  CLAMR_INLINE void operator()(Index row) const {
    const Stencil* seam = scene.mesh.seam(row);
    result.set(row, seam != nullptr ? scene.next(*seam, dt, fluxes, predicted)
                                    : scene.next(row, dt, fluxes));
  }
};

// Ghosts.

template <class View, class Record>
struct PackTask {
  View view;
  const Index* rows;
  Record* records;

  CLAMR_INLINE void operator()(Index at) const { records[at] = view[rows[at]]; }
};

template <class View, class Record>
struct UnpackTask {
  const Record* records;
  View view;
  Index first_row;

  CLAMR_INLINE void operator()(Index at) const { view.set(first_row + at, records[at]); }
};

// Sums.

/// A sum with nothing rounded away, as three doubles.
struct WideSum {
  std::array<double, 3> parts{};
  /// The terms spanned more bits than that, or were not finite.
  bool is_inexact = false;

  CLAMR_INLINE void add(double term) {
    for (double& part : parts) {  // Knuth's two-sum, whose error goes on to the next part.
      const double sum = part + term;
      const double taken = sum - part;
      term = (part - (sum - taken)) + (term - taken);
      part = sum;
    }
    is_inexact = is_inexact || term != 0;
  }
  CLAMR_INLINE void add(const WideSum& other) {
    for (const double part : other.parts) add(part);
    is_inexact = is_inexact || other.is_inexact;
  }
};

struct MassTerms {
  const double* depth;
  const std::int32_t* level;

  CLAMR_INLINE double operator[](Index row) const { return depth[row] * cell_area(level[row]); }
};

struct SurveyTerms {
  ConstFields water;
  const std::int32_t* level;
  double mean_depth;
  double per_unit;

  CLAMR_INLINE Survey operator[](Index row) const {
    const double energy = shifted(wave_energy(water[row], level[row], mean_depth) * per_unit);
    return {crossing_rate(water[row], level[row]),
            same_bits<std::uint64_t>(energy) - same_bits<std::uint64_t>(shifted(0))};
  }
};

/// Item `lane` adds up every `lanes`-th term, so that neighbouring threads read neighbouring rows.
template <class Terms, class Sum>
struct FoldTask {
  Terms terms;
  Index count;
  Index lanes;
  Sum* sums;

  CLAMR_INLINE void operator()(Index lane) const {
    Sum sum;
    for (Index at = lane; at < count; at += lanes) sum.add(terms[at]);
    sums[lane] = sum;
  }
};

using Task = std::variant<MarkTask, RemapTask, PredictTask, FluxTask, AdvanceTask,
                          PackTask<ConstFields, Water>, UnpackTask<Fields, Water>,
                          PackTask<Predictions, Prediction>, UnpackTask<Predictions, Prediction>,
                          FoldTask<SurveyTerms, Survey>, FoldTask<const Survey*, Survey>,
                          FoldTask<MassTerms, WideSum>, FoldTask<const WideSum*, WideSum>>;

}  // namespace clamr
