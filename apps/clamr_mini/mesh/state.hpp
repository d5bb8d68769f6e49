#pragma once

#include <array>
#include <belay/exact_sum.hpp>
#include <belay/registry.hpp>
#include <belay/verdict.hpp>
#include <functional>
#include <vector>

#include "mesh/team.hpp"
#include "mesh/views.hpp"

namespace clamr {

class Device;

inline constexpr const char* cell_layout = "cells";
inline constexpr const char* time_name = "clock/time";

/// What the stability check carries from step to step.
struct EnergyAccount {
  double mean_depth = 1;
  double initial = 1;  ///< The energy that the waves had at the start. Never zero.
  double gained = 0;   ///< The rise since the energy was last at its lowest.
};

/// Rows that stay on their rank while others leave and arrive.
struct StayingRows {
  std::size_t from = 0;
  std::size_t to = 0;
  std::size_t count = 0;
};

/// All restart data. The next step depends on nothing else, which is why a replay is exact.
///
/// Snapshots hold the cell arrays by reference. So these are never written in place: each has a
/// scratch partner that takes the new values and is then swapped in.
class State {
 public:
  /// With a device, the water lives there, and its views are device pointers.
  explicit State(belay::Registry& registry, Device* device = nullptr);
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  [[nodiscard]] belay::Registry& registry() const { return registry_; }
  [[nodiscard]] Device* device() const { return device_; }
  [[nodiscard]] Index size() const { return static_cast<Index>(mesh_[0].rows()); }
  [[nodiscard]] ConstCells cells() const;
  /// Ghost rows follow the rank's own.
  [[nodiscard]] ConstFields water() const;
  /// The ghost rows alone, from 0.
  [[nodiscard]] Fields ghosts() const;
  /// level, i, j, H, U, V.
  [[nodiscard]] std::array<belay::AnyArray, 6> arrays() const;
  [[nodiscard]] const belay::Array<double>& depth() const { return water_[0]; }

  /// The partners, with `rows` undefined values. They throw past max_cells_per_rank.
  Cells next_cells(std::uint64_t rows);
  Fields next_water(std::uint64_t rows);
  void swap_in_cells();
  void swap_in_water();
  void set_ghost_rows(Index rows);

  // For work that only the host does. With a device these copy all rows but the staying ones, which
  // are undefined in their views and are moved on the device. All but swap_in_host_water may throw.
  // A view lasts until the next call that gives one of its kind.

  [[nodiscard]] std::span<const double> host_depth() const { return on_host(0, {}); }
  [[nodiscard]] ConstFields host_water(const StayingRows& staying = {}) const;
  Fields next_host_water(std::uint64_t rows);
  void swap_in_host_water(const StayingRows& staying = {});
  void change_depth(const std::function<void(std::span<double>)>& change);
  /// Adds this rank's share of the mass.
  void add_mass(belay::ExactSum& sum) const;
  /// The same terms, for belay to add as it checks the water. Not with a device.
  [[nodiscard]] belay::SumTerms mass_terms() const;

  Grid grid{};
  double time = 0;
  double cfl = 0;  ///< A rollback leaves it alone.
  EnergyAccount energy{};

 private:
  [[nodiscard]] std::span<const double> on_host(std::size_t field,
                                                const StayingRows& staying) const;

  belay::Registry& registry_;
  Device* device_;
  std::array<belay::Array<std::int32_t>, 3> mesh_;
  std::array<belay::Array<std::int32_t>, 3> next_mesh_;
  std::array<belay::Array<double>, 3> water_;
  std::array<belay::Array<double>, 3> next_water_;
  mutable std::array<std::vector<double>, 3> downloaded_;
  std::array<std::vector<double>, 3> to_upload_;
  Index ghost_rows_ = 0;
};

/// Collective.
double total_mass(const Team& team, const State& state);

}  // namespace clamr
