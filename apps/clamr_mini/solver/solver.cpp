#include "solver/solver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <belay/error.hpp>
#include <exception>

#include "gpu/device_stepper.hpp"
#include "solver/regrid.hpp"

namespace clamr {
namespace {

constexpr double energy_units = 0x1p44;  // In the initial energy.
constexpr double allowed_energy_gain = 2e-3;
constexpr double negligible_energy = 1e-6;  // Of the initial energy.

belay::Error unbalanced() {
  return {belay::ErrorCode::damaged, "neighbouring cells differ by more than one level"};
}

}  // namespace

// All that the ranks tell each other, in one collective.
struct Solver::Tally {
  Share share{};
  Survey survey{};
  bool changed = false;
  bool failed = false;
};

Solver::Solver(const Team& team, State& state)
    : team_(team),
      state_(state),
      topology_(team, state),
      marks_(state.registry(), "step/marks"),
      stepper_(state.device() != nullptr ? make_device_stepper(state, topology_)
                                         : make_host_stepper(state, topology_)) {}

double Solver::total_mass() const {
  belay::ExactSum sum;
  team_.agree([&] { add_mass(sum); });
  return sum.total(team_.comm());
}

std::uint64_t Solver::total_cells() const { return clamr::total_cells(shares_); }

void Solver::link_own_cells() {
  topology_.link_own_cells(cuts_);
  marks_.make_room(topology_.rows_with_ghosts());
  stepper_->adopt_cells();
}

void Solver::adopt_mesh() {
  shares_ = team_.gather(Share::of(state_));
  if (needs_rebalancing(shares_)) {
    rebalance(team_, state_, shares_);
    shares_ = team_.gather(Share::of(state_));
  }
  link_mesh();
}

void Solver::adopt_mesh_in_place() {
  shares_ = team_.gather(Share::of(state_));
  link_mesh();
}

void Solver::link_mesh() {
  team_.agree([&] {
    cuts_ = Cuts(shares_);
    link_own_cells();
    next_water_ = state_.next_water(state_.size());
  });
  const bool plans_match = topology_.halo().plans_match();
  team_.agree([&] {
    if (!plans_match) throw unbalanced();
  });
  stepper_->link_ghosts();
  team_.agree([&] {
    if (!topology_.is_balanced()) throw unbalanced();
  });
}

void Solver::refine_where(const std::function<bool(const Cell&)>& wanted) {
  stepper_->refresh_ghosts();
  const ConstCells cells = state_.cells();
  for (Index row = 0, count = state_.size(); row < count; ++row) {
    const bool split = cells.level[row] < state_.grid.levels && wanted(cells[row]);
    marks_[row] = split ? Mark::refine : Mark::keep;
  }
  regrid();
}

void Solver::open_energy_account() {
  const double area = static_cast<double>(state_.grid.n) * state_.grid.n;
  const double mean_depth = total_mass() / area;
  ConstFields water;
  team_.agree([&] { water = state_.host_water(); });
  const ConstCells cells = state_.cells();
  belay::ExactSum energy;
  for (Index row = 0, count = state_.size(); row < count; ++row) {
    energy.add(wave_energy(water[row], cells.level[row], mean_depth));
  }
  const double rounding = 1e-20 * gravity * mean_depth * mean_depth * area;
  state_.energy = {.mean_depth = mean_depth, .initial = energy.total(team_.comm()) + rounding};
}

// Does local work, surveys the cells, and shares both results or the first failure.
Solver::Tally Solver::count_up(const std::function<void(Tally&)>& work) {
  Tally mine;
  std::exception_ptr failure;
  try {
    work(mine);
    mine.share = Share::of(state_);
    mine.survey = stepper_->survey(state_.energy.mean_depth, state_.energy.initial / energy_units);
    stepper_->check();
  } catch (...) {
    failure = std::current_exception();
    mine.failed = true;
  }

  Tally all;
  auto share = shares_.begin();
  for (const Tally& theirs : team_.gather(mine)) {
    *share++ = theirs.share;
    all.survey.add(theirs.survey);
    all.changed = all.changed || theirs.changed;
    all.failed = all.failed || theirs.failed;
  }
  if (all.failed) {
    team_.agree([&] {
      if (failure) std::rethrow_exception(failure);
    });
  }
  return all;
}

// All of a step's allocations are made here, before the collective that would report their failure.
Survey Solver::regrid() {
  spread_refinement(state_, topology_, marks_.data());
  const Tally all = count_up([this](Tally& mine) {
    mine.changed = stepper_->regrid(marks_.data());
    if (mine.changed) link_own_cells();
    next_water_ = state_.next_water(state_.size());
  });
  if (all.changed && needs_rebalancing(shares_)) {
    adopt_mesh();
  } else if (all.changed) {
    stepper_->link_ghosts();
  }
  return all.survey;
}

// Between walls, waves can only lose energy. An unstable step makes some, long before the depth
// goes negative. Regrids are left out of the account, as interpolation may add a little.
belay::CheckResult Solver::judge_energy(const Survey& before) {
  const Survey after = count_up([](Tally&) {}).survey;
  EnergyAccount& account = state_.energy;
  const double unit = account.initial / energy_units;
  const double energy_before = static_cast<double>(before.energy) * unit;
  const double energy_after = static_cast<double>(after.energy) * unit;
  account.gained = std::max(0.0, account.gained + (energy_after - energy_before));
  if (account.gained <= allowed_energy_gain * energy_before + negligible_energy * account.initial) {
    return true;
  }
  return belay::CheckResult::failed(fmt::format("unstable: the waves' energy has grown by {:.3g}%",
                                                100 * account.gained / energy_before));
}

belay::CheckResult Solver::step(double end_time) {
  stepper_->refresh_ghosts();
  stepper_->mark(marks_.data());
  const Survey before = regrid();

  const double start = state_.time;
  dt_ = state_.cfl / before.fastest_rate;
  state_.time = start + dt_;
  if (state_.time >= end_time) {
    dt_ = end_time - start;
    state_.time = end_time;
  }
  stepper_->advance(dt_, next_water_);
  state_.swap_in_water();

  belay::CheckResult stable = judge_energy(before);
  if (state_.time > start) return stable;
  return belay::CheckResult::failed(
      fmt::format("a time step of {:g} no longer advances the time", dt_));
}

}  // namespace clamr
