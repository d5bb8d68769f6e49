#include "service/pacing/tuner.hpp"

#include <algorithm>
#include <cmath>

#include "comm/message.hpp"

namespace belay::detail {
namespace {

// What is assumed before any failure. It weighs a quarter of one, so the first few overrule it.
constexpr double prior_weight = 0.25;
constexpr double prior_steps_between_falls = 1000;
constexpr double prior_seconds_between_interruptions = 86400;

constexpr double seconds_between_records = 60;
constexpr double shortest_time = 1e-9;
constexpr double longest_pace = 1e15;

double estimate_rate(Seconds stated, double failures, double seconds, double prior_seconds) {
  if (stated != Seconds{}) return 1 / std::max(stated.count(), shortest_time);
  return (failures + prior_weight) / (seconds + (prior_weight * prior_seconds));
}

// Daly's refinement of Young's sqrt(2 cost mean): the work between two saves that wastes least.
double best_interval(double cost, double mean_between_failures) {
  const double ratio = cost / (2 * mean_between_failures);
  if (ratio >= 1) return mean_between_failures;
  return (std::sqrt(2 * cost * mean_between_failures) * (1 + std::sqrt(ratio) / 3 + ratio / 9)) -
         cost;
}

}  // namespace

void Tuner::open(const Comm& comm, FileSystem& files) {
  opened_at_ = meter_->now();
  const DiskOptions& disk = options_->disk;
  if (disk.directory.empty() || (disk.every != automatic && options_->node.every != automatic)) {
    return;
  }
  if (comm.rank() == 0) {
    files_ = &files;
    const auto error = attempt([&] {
      history_path_ = std::filesystem::absolute(disk.directory) / "launches.txt";
      earlier_ = read_history(files, history_path_);
    });
    if (error) log_->warning("earlier launches are ignored: {}", error->what());
    record(true);
  }
  earlier_ = MessageReader(comm.broadcast(MessageWriter().put(earlier_).bytes(), 0)).get<History>();
}

void Tuner::keep_history() {
  if (!history_path_.empty() && meter_->now() - recorded_at_ >= seconds_between_records) {
    record(true);
  }
}

void Tuner::close() {
  if (!history_path_.empty()) record(false);
  history_path_.clear();
}

void Tuner::record(bool is_running) {
  recorded_at_ = meter_->now();
  const History history{.seconds = earlier_.seconds + (recorded_at_ - opened_at_),
                        .interruptions = earlier_.interruptions,
                        .node_cost = cost_of(Level::node).value_or(0),
                        .disk_cost = cost_of(Level::disk).value_or(0)};
  const auto error = attempt([&] { write_history(*files_, history_path_, history, is_running); });
  if (error && !std::exchange(has_warned_, true)) {
    log_->warning("later launches may not learn from this one: {}", error->what());
  }
}

std::optional<double> Tuner::cost_of(Level level) const {
  const std::optional<double> measured = meter_->save_cost(level);
  if (measured || level <= Level::memory) return measured;
  const double earlier = level == Level::node ? earlier_.node_cost : earlier_.disk_cost;
  return earlier > 0 ? std::optional(earlier) : std::nullopt;
}

double Tuner::fall_rate(double uptime, double step_seconds) const {
  return estimate_rate(options_->tuning.time_between_falls, falls_, uptime,
                       prior_steps_between_falls * step_seconds);
}

double Tuner::interruption_rate(double uptime) const {
  return estimate_rate(options_->tuning.time_between_interruptions, earlier_.interruptions,
                       earlier_.seconds + uptime, prior_seconds_between_interruptions);
}

PerLevel<std::int64_t> Tuner::pace(const LevelSet& tuned, const LevelSet& regular) const {
  const double uptime = meter_->now() - opened_at_;
  const double step = std::max(meter_->step_seconds(), shortest_time);
  PerLevel<double> best;
  double overhead = 0;
  bool is_fastest = true;
  for (const Level level : all_levels) {
    // With no ring, falls go back to the fastest level that there is.
    const bool is_ring = level <= Level::memory;
    const bool meets_falls = is_ring || is_fastest;
    is_fastest = is_fastest && !regular[level];
    const std::optional<double> measured = tuned[level] ? cost_of(level) : std::nullopt;
    if (!measured) continue;
    const double cost = std::max(*measured, shortest_time);
    const double rate =
        (meets_falls ? fall_rate(uptime, step) : 0) + (is_ring ? 0 : interruption_rate(uptime));
    best[level] = best_interval(cost, 1 / rate);
    overhead += cost / best[level];
  }

  // Of all the ways to meet the cap, stretching every interval by one factor wastes least.
  const double stretch = overhead / options_->tuning.max_overhead;
  PerLevel<std::int64_t> steps;
  for (const Level level : all_levels) {
    if (!tuned[level]) continue;
    // A level whose cost is unknown saves at once, to find out.
    const double ideal = best[level] / step;
    const double chosen = std::max(std::round(ideal), std::ceil(ideal * stretch));
    steps[level] = chosen >= 1 ? static_cast<std::int64_t>(std::min(chosen, longest_pace)) : 1;
  }
  return steps;
}

}  // namespace belay::detail
