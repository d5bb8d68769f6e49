#include "run/progress.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace clamr {
namespace {

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

void Progress::begin(std::int64_t step, const State& state, std::uint64_t cells, double mass) {
  first_step_ = step;
  first_time_ = state.time;
  first_mass_ = mass;
  const std::string snapshots =
      settings_.snapshot_every == 0
          ? "no snapshots"
          : fmt::format("a snapshot every {}, {} kept", counted(settings_.snapshot_every, "step"),
                        settings_.snapshot_depth);
  console_.print(fmt::format("{0} x {0} coarse cells, {1} of refinement, {2} on {3}; {4}\n",
                             state.grid.n, counted(state.grid.levels, "level"),
                             counted(cells, "cell"), counted(ranks_, "rank"), snapshots));
  clock_ = {};
}

void Progress::count_step(std::uint64_t cells, double solver_seconds) {
  ++steps_;
  cell_steps_ += static_cast<double>(cells);
  solver_seconds_ += solver_seconds;
}

void Progress::print_line(std::int64_t step, const State& state, const Solver& solver,
                          double mass) {
  double done = 0;
  if (settings_.last_step) {
    done = static_cast<double>(step - first_step_) /
           static_cast<double>(*settings_.last_step - first_step_);
  }
  if (settings_.end_time) {
    done = std::max(done, (state.time - first_time_) / (*settings_.end_time - first_time_));
  }
  console_.print(fmt::format(
      "step {:>6}  time {:<9.6g} dt {:<9.3g} cells {:<8} mass {:+.1e}  {:3.0f}%, {} left\n", step,
      state.time, solver.last_time_step(), solver.total_cells(), mass / first_mass_ - 1, 100 * done,
      duration_text(clock_.seconds() * (1 - done) / done)));
}

void Progress::print_fall(const belay::Fall& fall, double cfl) const {
  const std::string remedy =
      fall.attempt > 1 ? fmt::format("halving the Courant number to {:g}", cfl) : "replaying";
  console_.print(fmt::format("step {:>6}  fell: {}\n{:13}back to step {} from {}; attempt {}, {}\n",
                             fall.failed_step, fall.fault.reason, "", fall.restored.step,
                             to_string(fall.restored.level), fall.attempt, remedy));
}

void Progress::print_summary(const Ending& ending, const belay::Statistics& statistics) const {
  const double wall = clock_.seconds();
  std::string text = fmt::format(
      "\nfinished at step {}, time {:.6g}, with {} after {}\n  mass       {:.17g} ({:+.1e})\n"
      "  digest     {}\n",
      ending.step, ending.time, counted(ending.cells, "cell"), duration_text(wall), ending.mass,
      ending.mass / first_mass_ - 1, ending.digest);
  const auto add_cost = [&](std::string_view what, double seconds, const std::string& detail) {
    text += fmt::format("  {:<11}{:<9} {:5.1f}%  {}\n", what, duration_text(seconds),
                        100 * seconds / wall, detail);
  };
  if (steps_ > 0) {
    add_cost("solver", solver_seconds_,
             fmt::format("{}, {:.1f} ns per cell and step on each rank", counted(steps_, "step"),
                         1e9 * solver_seconds_ * ranks_ / cell_steps_));
    add_cost("checks", statistics.check_seconds, "on steps without a snapshot");
    for (std::size_t at = 0; at < statistics.levels.size(); ++at) {
      const belay::LevelStatistics& level = statistics.levels[at];
      const std::string_view name = to_string(static_cast<belay::Level>(at));
      if (level.saves > 0) {
        add_cost("snapshots", level.save_seconds,
                 fmt::format("{} to {}, with their checks; {} each", level.saves, name,
                             duration_text(level.save_seconds / static_cast<double>(level.saves))));
      }
      if (level.restores > 0) {
        add_cost("rollbacks", level.restore_seconds,
                 fmt::format("{} from {}", level.restores, name));
      }
    }
  }
  if (statistics.falls > 0) {
    text += fmt::format("  falls      {}, with {} lost and {} skipped\n", statistics.falls,
                        counted(statistics.steps_lost, "step"),
                        counted(statistics.damaged_snapshots, "damaged snapshot"));
  }
  console_.print(text);
}

}  // namespace clamr
