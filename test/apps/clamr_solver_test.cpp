#include <cmath>
#include <numbers>
#include <random>
#include <set>

#include "apps/clamr_support.hpp"
#include "io/digest.hpp"

namespace clamr::test {
namespace {

// Stoker's solution for depth 80 on the left and 10 on the right, at speed = x / t.
double exact_dam_break(double speed) {
  const double left_wave = std::sqrt(gravity * 80);
  const auto flow_behind_fan = [&](double h) { return 2 * (left_wave - std::sqrt(gravity * h)); };
  double low = 10;
  double high = 80;
  while (high - low > 1e-12) {
    const double h = (low + high) / 2;
    const double flow_behind_shock = (h - 10) * std::sqrt(gravity * (h + 10) / (2 * h * 10));
    (flow_behind_shock < flow_behind_fan(h) ? low : high) = h;
  }
  const double flow = flow_behind_fan(low);
  if (speed < -left_wave) return 80;
  if (speed < flow - std::sqrt(gravity * low)) {
    return std::pow(2 * left_wave - speed, 2) / (9 * gravity);
  }
  return speed < low * flow / (low - 10) ? low : 10;
}

double dam_break_error(Grid grid) {
  Model model(Problem::dam, grid);
  const double time = grid.n / 80.0;
  model.run_until(time);
  constexpr int points = 256;
  std::vector<double> exact(static_cast<std::size_t>(grid.n) * grid.n);
  for (int at = 0; at < grid.n * points; ++at) {
    exact[at / points] += exact_dam_break(((at + 0.5) / points - grid.n / 2.0) / time) / points;
  }
  for (std::size_t at = grid.n; at < exact.size(); ++at) exact[at] = exact[at - grid.n];
  return relative_distance(model.coarse_depth(), exact);
}

void print_measured(const std::string& what, double value) {
  if (rank() == 0) std::printf("  %s: %.3g\n", what.c_str(), value);
}

TEST(Solver, ConvergesToTheExactDamBreak) {
  for (const int levels : {0, 2}) {
    double previous = 0.06;
    for (const int n : {32, 64, 128}) {
      const double error = dam_break_error({n, levels});
      print_measured("error at -n " + std::to_string(n) + " -l " + std::to_string(levels), error);
      EXPECT_LT(error, 0.65 * previous);  // A shock allows first order at best.
      previous = error;
    }
  }
  EXPECT_LT(dam_break_error({32, 2}), 0.6 * dam_break_error({32, 0}));
}

std::vector<double> halved(const std::vector<double>& fine, int n) {
  std::vector<double> coarse(fine.size() / 4);
  for (int at = 0; at < n * n; ++at) coarse[at / n / 2 * (n / 2) + at % n / 2] += fine[at] / 4;
  return coarse;
}

TEST(Solver, IsSecondOrderOnASmoothProblem) {
  const auto depth = [](int n) {
    Model model(Problem::hump, {n, 0});
    model.run_until(n / 50.0);
    return model.coarse_depth();
  };
  const std::vector<double> middle = depth(128);
  const double order = std::log2(relative_distance(depth(64), halved(middle, 128)) /
                                 relative_distance(middle, halved(depth(256), 256)));
  print_measured("order", order);
  EXPECT_GT(order, 1.8);
}

void expect_tiled_and_balanced(const Model& model) {
  const Grid grid = model.state.grid;
  const std::vector<double> cover = model.sample(grid.levels, [](Index) { return 1.0; });
  EXPECT_EQ(cover, std::vector<double>(cover.size(), 1));
  const std::vector<double> level = model.sample(
      grid.levels, [cells = model.state.cells()](Index row) { return cells.level[row]; });
  const std::size_t across = grid.n << grid.levels;
  double largest_jump = 0;
  for (std::size_t at = 0; at < level.size(); ++at) {
    if (at % across > 0) largest_jump = std::max(largest_jump, std::abs(level[at] - level[at - 1]));
    if (at >= across)
      largest_jump = std::max(largest_jump, std::abs(level[at] - level[at - across]));
  }
  EXPECT_LE(largest_jump, 1);
}

TEST(Solver, KeepsBalanceAndMassWhileItRefinesAndCoarsens) {
  Model model(Problem::circle, {13, 4});
  const double mass = total_mass(model.team, model.state);
  std::set<bool> grew;
  for (int round = 0; round < 60; ++round) {
    const std::uint64_t before = model.solver.total_cells();
    model.take_steps(7);
    if (model.solver.total_cells() != before) grew.insert(model.solver.total_cells() > before);
    expect_tiled_and_balanced(model);
    EXPECT_NEAR(total_mass(model.team, model.state) / mass, 1, 1e-14);
    EXPECT_LT(model.state.size(), 1.2 * model.solver.total_cells() / ranks() + 32);
  }
  EXPECT_EQ(grew.size(), 2);
}

TEST(Solver, KeepsTheCircleSymmetric) {
  Model model(Problem::circle, {24, 2});
  model.take_steps(150);
  const std::vector<double> depth = model.coarse_depth();
  for (int at = 0; at < 24 * 24; ++at) {
    EXPECT_NEAR(depth[at], depth[at % 24 * 24 + at / 24], 1e-9);
    EXPECT_NEAR(depth[at], depth[at / 24 * 24 + 23 - at % 24], 1e-9);
  }
}

TEST(Solver, StartsWithTheMassOfTheCircle) {
  const Model model(Problem::circle, {128, 2});
  EXPECT_NEAR(total_mass(model.team, model.state), 10 * 128 * 128 + 70 * 36 * std::numbers::pi, 3);
}

TEST(Solver, GivesTheSameBitsOnAnyNumberOfRanks) {
  for (const Problem problem : {Problem::circle, Problem::dam}) {
    for (const Grid grid : {Grid{1, 0}, {1, 5}, {2, 1}, {3, 3}, {17, 1}, {21, 2}, {10, 4}}) {
      Model alone(problem, grid, MPI_COMM_SELF);
      Model together(problem, grid);
      alone.take_steps(100);
      together.take_steps(100);
      EXPECT_EQ(digest_of(together.team, together.state), digest_of(alone.team, alone.state))
          << grid.n << " " << grid.levels;
      EXPECT_EQ(together.state.time, alone.state.time);
      EXPECT_EQ(together.state.energy.gained, alone.state.energy.gained);
    }
  }
}

TEST(Solver, LeavesStillWaterStillAcrossLevelJumps) {
  Model model;
  model.state.grid = {2, 5};
  set_up(Problem::circle, model.team, model.state, model.solver);
  std::ranges::fill(model.state.depth().write(), 7.3);
  model.solver.open_energy_account();
  model.take_steps(10);
  EXPECT_EQ(model.solver.total_cells(), 4);
  for (const double depth : model.state.depth().read()) EXPECT_EQ(depth, 7.3);
}

TEST(Solver, LeavesTheMeshArraysAloneIfTheMeshStays) {
  Model model(Problem::hump, {32, 2});
  const std::int32_t* level = model.state.cells().level;
  model.take_steps(1);
  EXPECT_EQ(model.state.cells().level, level);
}

TEST(Solver, GetsThroughAnyValues) {
  std::mt19937 random(1 + rank());
  for (const double bad : {std::nan(""), HUGE_VAL, -HUGE_VAL, -5.0, 0.0, 1e300, 1e-300}) {
    Model model(Problem::circle, {12, 3});
    for (int step = 0; step < 6; ++step) {
      for (const char* name : {"state/H", "state/U"}) {
        for (double& value : model.registry.get<double>(name).write()) {
          if (random() % 20 == 0) value = bad;
        }
      }
      (void)model.solver.step();
      expect_tiled_and_balanced(model);
    }
  }
}

TEST(Solver, NoticesAMildInstabilityWhileTheDepthIsStillPositive) {
  Model model(Problem::hump, {48, 0});
  model.state.cfl = 1.3;
  int steps = 0;
  while (model.solver.step().passed) ASSERT_LT(++steps, 1000);
  for (const double depth : model.coarse_depth()) EXPECT_NEAR(depth, 10, 1);
}

TEST(Solver, HashGrowsWithTheCellsAndNotWithTheFinestGrid) {
  const Model model(Problem::circle, {4, 12});
  std::uint64_t bytes = 0;
  for (const belay::ArrayUsage& array : model.registry.memory_report().arrays) {
    if (array.name.starts_with("hash/")) bytes += array.bytes;
  }
  EXPECT_GT(bytes, 0);
  EXPECT_LT(bytes, 100 * model.state.size());
}

}  // namespace
}  // namespace clamr::test
