#pragma once

#include <belay/verdict.hpp>
#include <functional>
#include <limits>

#include "mesh/topology.hpp"
#include "solver/stepper.hpp"

namespace clamr {

/// Advances a State. It keeps only what it can work out again from that. Calls that are not const
/// are collective, and throw the same error on all ranks.
class Solver {
 public:
  Solver(const Team& team, State& state);

  /// Takes up cells that were made, read or restored: spreads them evenly and finds their
  /// neighbours. They must tile the grid in the curve's order. Throws unless they are 2:1 balanced.
  void adopt_mesh();
  /// The same, but every cell stays on its rank.
  void adopt_mesh_in_place();
  /// Splits these cells once, and whichever others the balance requires.
  void refine_where(const std::function<bool(const Cell&)>& wanted);
  /// Takes the water as it is now as the reference of the stability check. For a new run.
  void open_energy_account();

  /// Regrids, and takes one step that ends at `end_time` at the latest. It gets through any values,
  /// and says whether the step was stable.
  belay::CheckResult step(double end_time = std::numeric_limits<double>::infinity());

  /// Local. Adds this rank's share of the mass, which on a GPU stays there.
  void add_mass(belay::ExactSum& sum) const { stepper_->add_mass(sum); }
  /// Collective.
  [[nodiscard]] double total_mass() const;
  [[nodiscard]] std::uint64_t total_cells() const;
  [[nodiscard]] const std::vector<Share>& shares() const { return shares_; }
  [[nodiscard]] double last_time_step() const { return dt_; }

 private:
  struct Tally;

  void link_mesh();
  void link_own_cells();
  Survey regrid();
  Tally count_up(const std::function<void(Tally&)>& work);
  belay::CheckResult judge_energy(const Survey& before);

  const Team& team_;
  State& state_;
  Topology topology_;
  std::vector<Share> shares_;
  Cuts cuts_;
  Scratch<Mark> marks_;
  std::unique_ptr<Stepper> stepper_;
  Fields next_water_{};
  double dt_ = 0;
};

}  // namespace clamr
