#include "solver/solver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <belay/error.hpp>
#include <exception>

#include "solver/regrid.hpp"

namespace clamr {
namespace {

constexpr double energy_units = 0x1p44;  // In the initial energy.
constexpr double allowed_energy_gain = 2e-3;
constexpr double negligible_energy = 1e-6;  // Of the initial energy.

// All that the ranks tell each other after a regrid, in one collective.
struct Tally {
  Share share{};
  Survey survey{};
  bool changed = false;
  bool failed = false;
};

void add(Survey& total, const Survey& part) {
  total.fastest_rate = std::max(total.fastest_rate, part.fastest_rate);
  total.energy += part.energy;
}

// Carves sets of three fields out of one array, each a cache line further into its page than the
// last, so that they do not compete for the same sets of the cache.
template <std::size_t Count>
std::array<Fields, Count> carve(Scratch<double>& store, std::size_t rows) {
  const std::size_t stride = (rows + 511) / 512 * 512 + 24;
  double* field = store.make_room(3 * Count * stride);
  std::array<Fields, Count> sets{};
  for (Fields& set : sets) {
    set = {field, field + stride, field + 2 * stride};
    field += 3 * stride;
  }
  return sets;
}

belay::Error unbalanced() {
  return {belay::ErrorCode::damaged, "neighbouring cells differ by more than one level"};
}

}  // namespace

Solver::Solver(const Team& team, State& state)
    : team_(team),
      state_(state),
      topology_(team, state),
      marks_(state.registry(), "step/marks"),
      prediction_store_(state.registry(), "step/predictions"),
      flux_store_(state.registry(), "step/fluxes") {}

std::uint64_t Solver::total_cells() const { return clamr::total_cells(shares_); }

void Solver::link_own_cells() {
  topology_.link_own_cells(cuts_);
  const Index rows = topology_.rows_with_ghosts();
  marks_.make_room(rows);
  const auto [middle, slope_x, slope_y] = carve<3>(prediction_store_, rows);
  predicted_ = {middle, {slope_x, slope_y}};
  fluxes_ = carve<2>(flux_store_, state_.size());
}

void Solver::adopt_mesh() {
  shares_ = team_.gather(Share::of(state_));
  if (needs_rebalancing(shares_)) {
    rebalance(team_, state_, shares_);
    shares_ = team_.gather(Share::of(state_));
  }
  team_.agree([&] {
    cuts_ = Cuts(shares_);
    link_own_cells();
    next_water_ = state_.next_water(state_.size());
  });
  const bool plans_match = topology_.halo().plans_match();
  team_.agree([&] {
    if (!plans_match) throw unbalanced();
  });
  topology_.link_ghosts();
  team_.agree([&] {
    if (!topology_.is_balanced()) throw unbalanced();
  });
}

void Solver::refine_where(const std::function<bool(const Cell&)>& wanted) {
  topology_.refresh_ghosts();
  const ConstCells cells = state_.cells();
  for (Index row = 0, count = state_.size(); row < count; ++row) {
    const bool split = cells.level[row] < state_.grid.levels && wanted(cells[row]);
    marks_[row] = split ? Mark::refine : Mark::keep;
  }
  regrid();
}

void Solver::open_energy_account() {
  const double area = static_cast<double>(state_.grid.n) * state_.grid.n;
  const double mean_depth = total_mass(team_, state_) / area;
  const ConstFields water = state_.water();
  const ConstCells cells = state_.cells();
  belay::ExactSum energy;
  for (Index row = 0, count = state_.size(); row < count; ++row) {
    energy.add(wave_energy(water[row], cells.level[row], mean_depth));
  }
  const double rounding = 1e-20 * gravity * mean_depth * mean_depth * area;
  state_.energy = {.mean_depth = mean_depth, .initial = energy.total(team_.comm()) + rounding};
}

Survey Solver::survey() const {
  return survey_cells(state_.water(), state_.cells().level, state_.size(), state_.energy.mean_depth,
                      state_.energy.initial / energy_units);
}

// All of a step's allocations are made here, before the collective that would report their failure.
Survey Solver::regrid() {
  spread_refinement(state_, topology_, marks_.data());
  Tally mine;
  std::exception_ptr failure;
  try {
    mine.changed = apply_marks(state_, topology_.neighbours(), marks_.data());
    if (mine.changed) link_own_cells();
    next_water_ = state_.next_water(state_.size());
    mine.share = Share::of(state_);
    mine.survey = survey();
  } catch (...) {
    failure = std::current_exception();
    mine.failed = true;
  }

  Tally all;
  auto share = shares_.begin();
  for (const Tally& theirs : team_.gather(mine)) {
    *share++ = theirs.share;
    add(all.survey, theirs.survey);
    all.changed = all.changed || theirs.changed;
    all.failed = all.failed || theirs.failed;
  }
  if (all.failed) {
    team_.agree([&] {
      if (failure) std::rethrow_exception(failure);
    });
  }
  if (all.changed && needs_rebalancing(shares_)) {
    adopt_mesh();
  } else if (all.changed) {
    topology_.link_ghosts();
  }
  return all.survey;
}

void Solver::advance() {
  const ConstFields water = state_.water();
  const std::int32_t* level = state_.cells().level;
  const Neighbours mesh = topology_.neighbours();
  predict_cells(water, level, mesh, dt_, predicted_);
  topology_.halo().exchange(
      [&](Index row) { return predicted_[row]; },
      [&](Index ghost, const Prediction& theirs) { predicted_.set(mesh.cells + ghost, theirs); });
  compute_fluxes(predicted_, mesh, fluxes_);
  advance_cells(water, level, mesh, dt_, predicted_, fluxes_, next_water_);
  state_.swap_in_water();
}

// Between walls, waves can only lose energy. An unstable step makes some, long before the depth
// goes negative. Regrids are left out of the account, as interpolation may add a little.
belay::CheckResult Solver::judge_energy(const Survey& before) {
  Survey after;
  for (const Survey& theirs : team_.gather(survey())) add(after, theirs);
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
  topology_.refresh_ghosts();
  mark_cells(state_.water(), state_.cells().level, topology_.neighbours(), state_.grid.levels,
             marks_.data());
  const Survey before = regrid();

  const double start = state_.time;
  dt_ = state_.cfl / before.fastest_rate;
  state_.time = start + dt_;
  if (state_.time >= end_time) {
    dt_ = end_time - start;
    state_.time = end_time;
  }
  advance();

  belay::CheckResult stable = judge_energy(before);
  if (state_.time > start) return stable;
  return belay::CheckResult::failed(
      fmt::format("a time step of {:g} no longer advances the time", dt_));
}

}  // namespace clamr
