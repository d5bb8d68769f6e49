#include "run/progress.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace clamr {
namespace {

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe_saves(const belay::Options& options, bool on_gpu) {
  std::string text;
  const auto add = [&](std::string_view what, belay::Interval every, const std::string& detail) {
    if (every == belay::never) return;
    if (every == belay::automatic) {
      text += fmt::format("; {} when it pays{}", what, detail);
      return;
    }
    text += fmt::format(
        "; {} every {}{}", what,
        every.steps() > 0 ? counted(every.steps(), "step") : duration_text(every.seconds()),
        detail);
  };
  if (on_gpu)
    add("a snapshot on the GPU", options.device.every,
        fmt::format(", {} kept", options.device.depth));
  add(on_gpu ? "a snapshot on the host" : "a snapshot", options.memory.every,
      fmt::format(", {} kept", options.memory.depth));
  add("a node copy", options.node.every, "");
  add("a checkpoint", options.disk.every, " in " + options.disk.directory.string());
  return text.empty() ? "; no snapshots" : text;
}

}  // namespace

void Progress::begin(std::int64_t step, const State& state, std::uint64_t cells, double mass,
                     const belay::Options& options) {
  first_step_ = step;
  first_time_ = state.time;
  first_mass_ = mass;
  console_.print(fmt::format("{0} x {0} coarse cells, {1} of refinement, {2} on {3}{4}\n",
                             state.grid.n, counted(state.grid.levels, "level"),
                             counted(cells, "cell"), counted(ranks_, "rank"),
                             describe_saves(options, settings_.on_gpu)));
}

void Progress::print_restart(const belay::SnapshotCopy& copy,
                             const std::filesystem::path& path) const {
  console_.print(fmt::format("restarted at step {} from {}{}{}\n", copy.step, to_string(copy.level),
                             path.empty() ? "" : ": ", path.string()));
}

void Progress::warn_of_failed_save(const belay::Error& error) {
  ++failed_saves_;
  console_.warn(fmt::format("{}; the run goes on", error.what()));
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
      done > 0 ? duration_text(clock_.seconds() * (1 - done) / done) : "?"));
}

void Progress::print_fall(const belay::Fall& fall, double cfl) const {
  const std::string remedy =
      fall.attempt > 1 ? fmt::format("halving the Courant number to {:g}", cfl) : "replaying";
  console_.print(fmt::format("step {:>6}  fell: {}\n{:13}back to step {} from {}; attempt {}, {}\n",
                             fall.failed_step, fall.fault.reason, "", fall.restored.step,
                             to_string(fall.restored.level), fall.attempt, remedy));
}

void Progress::print_summary(const Report& report, const belay::Statistics& statistics) const {
  const Ending& ending = *report.ending;
  const double wall = clock_.seconds();
  std::string text = fmt::format(
      "\n{} at step {}, time {:.6g}, with {} after {}\n  mass       {:.17g} ({:+.1e})\n"
      "  digest     {}\n",
      report.stop_reason ? fmt::format("stopped for the {}", to_string(*report.stop_reason))
                         : "finished",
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
  }
  bool is_first_level = true;
  for (std::size_t at = 0; at < statistics.levels.size(); ++at) {
    const belay::LevelStatistics& level = statistics.levels[at];
    const std::string_view name = to_string(static_cast<belay::Level>(at));
    if (level.saves > 0) {
      add_cost("snapshots", level.save_seconds,
               fmt::format("{} to {}{}; {} each", level.saves, name,
                           std::exchange(is_first_level, false) ? ", with their checks" : "",
                           duration_text(level.save_seconds / static_cast<double>(level.saves))));
    }
    if (level.restores > 0) {
      add_cost("restores", level.restore_seconds, fmt::format("{} from {}", level.restores, name));
    }
  }
  if (failed_saves_ > 0) text += fmt::format("  failed     {}\n", counted(failed_saves_, "save"));
  if (statistics.falls > 0) {
    text += fmt::format("  falls      {}, with {} lost and {} skipped\n", statistics.falls,
                        counted(statistics.steps_lost, "step"),
                        counted(statistics.damaged_snapshots, "damaged snapshot"));
  }
  console_.print(text);
}

}  // namespace clamr
