#pragma once

#include <memory>

#include "mesh/topology.hpp"
#include "solver/cell_steps.hpp"

namespace clamr {

/// The parts of a step that touch the water, on the CPU or on a GPU. Calls that communicate never
/// throw, nor do the passes, so that no rank leaves the others waiting: see check().
class Stepper {
 public:
  virtual ~Stepper() = default;

  /// Local, and may throw. Makes room for the cells that the topology has just linked.
  virtual void adopt_cells() = 0;
  /// With all peers, as the Topology's calls of these names.
  virtual void link_ghosts() = 0;
  virtual void refresh_ghosts() = 0;

  /// Local. `marks` is in the host's memory.
  virtual void mark(Mark* marks) = 0;
  /// Local, and may throw. As apply_marks.
  virtual bool regrid(Mark* marks) = 0;
  /// Local.
  virtual Survey survey(double mean_depth, double energy_unit) = 0;
  /// With all peers. `result` is where the water is.
  virtual void advance(double dt, Fields result) = 0;
  /// Local, and may throw.
  virtual void add_mass(belay::ExactSum& sum) = 0;

  /// Local. Throws if the device has failed, since when all results have been worthless.
  virtual void check() const {}
};

std::unique_ptr<Stepper> make_host_stepper(State& state, Topology& topology);

/// Carves sets of three fields out of one array, each a cache line further into its page than the
/// last, so that they do not compete for the same sets of the cache.
template <std::size_t Count, class Store>
std::array<Fields, Count> carve(Store& store, std::size_t rows) {
  const std::size_t stride = (rows + 511) / 512 * 512 + 24;
  double* field = store.make_room(3 * Count * stride);
  std::array<Fields, Count> sets{};
  for (Fields& set : sets) {
    set = {field, field + stride, field + 2 * stride};
    field += 3 * stride;
  }
  return sets;
}

/// What a step works out on its way, in a Scratch or a DeviceScratch.
template <class Store>
class Workspace {
 public:
  explicit Workspace(belay::Registry& registry)
      : prediction_store_(registry, "step/predictions"), flux_store_(registry, "step/fluxes") {}

  void make_room(const Topology& topology) {
    const auto [middle, slope_x, slope_y] =
        carve<3>(prediction_store_, topology.rows_with_ghosts());
    predicted = {middle, {slope_x, slope_y}};
    fluxes = carve<2>(flux_store_, topology.neighbours().cells);
  }

  Predictions predicted{};
  Fluxes fluxes{};

 private:
  Store prediction_store_;
  Store flux_store_;
};

}  // namespace clamr
