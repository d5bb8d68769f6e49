#include "service/observing/job_statistics.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/float_env.hpp"
#include "base/level_set.hpp"
#include "base/text.hpp"

namespace belay {
namespace {

std::string count_text(double count) { return fmt::format("{:.0f}", count); }

std::string size_text(double bytes) {
  return detail::format_bytes(static_cast<std::uint64_t>(std::round(bytes)));
}

}  // namespace

JobStatistics detail::gather_statistics(const Comm& comm, const Statistics& mine) {
  JobStatistics job;
  job.ranks = comm.size();
  std::vector<Spread*> spreads;
  std::vector<double> sums;
  const auto add = [&](Spread& spread, auto value) {
    spreads.push_back(&spread);
    sums.push_back(static_cast<double>(value));
  };
  add(job.check_seconds, mine.check_seconds);
  for (std::size_t level = 0; level < job.levels.size(); ++level) {
    JobLevelStatistics& all = job.levels[level];
    const LevelStatistics& own = mine.levels[level];
    add(all.saves, own.saves);
    add(all.saved_bytes, own.saved_bytes);
    add(all.save_seconds, own.save_seconds);
    add(all.background_seconds, own.background_seconds);
    add(all.restores, own.restores);
    add(all.restore_seconds, own.restore_seconds);
    add(all.steps_lost, own.steps_lost);
    add(all.lost_seconds, own.lost_seconds);
  }
  std::vector<double> least = sums;
  std::vector<double> greatest = sums;
  comm.reduce_reals(least, MPI_MIN);
  comm.reduce_reals(greatest, MPI_MAX);
  comm.reduce_reals(sums, MPI_SUM);
  for (std::size_t at = 0; at < spreads.size(); ++at) {
    *spreads[at] = {least[at], std::clamp(sums[at] / job.ranks, least[at], greatest[at]),
                    greatest[at]};
  }
  return job;
}

std::string to_string(const JobStatistics& statistics) {
  const detail::DefaultFloatEnv float_env;
  std::string table;
  const auto add_row = [&](std::string_view what, const std::string& min, const std::string& mean,
                           const std::string& max) {
    table += fmt::format("{:<22}{:>13}{:>13}{:>13}\n", what, min, mean, max);
  };
  const auto add = [&](std::string_view what, const Spread& spread, std::string (*text)(double)) {
    if (spread.max > 0) add_row(what, text(spread.min), text(spread.mean), text(spread.max));
  };
  add_row(fmt::format("per rank, of {}", statistics.ranks), "min", "mean", "max");
  add("checks", statistics.check_seconds, detail::format_seconds);
  for (const Level level : detail::all_levels) {
    const JobLevelStatistics& figures = statistics[level];
    if (figures.saves.max == 0 && figures.restores.max == 0) continue;
    table += fmt::format("{}\n", to_string(level));
    add("  saves", figures.saves, count_text);
    add("  saved", figures.saved_bytes, size_text);
    add("  blocked", figures.save_seconds, detail::format_seconds);
    add("  in the background", figures.background_seconds, detail::format_seconds);
    add("  restores", figures.restores, count_text);
    add("  restoring", figures.restore_seconds, detail::format_seconds);
    add("  steps lost", figures.steps_lost, count_text);
    add("  work lost", figures.lost_seconds, detail::format_seconds);
  }
  return table;
}

}  // namespace belay
