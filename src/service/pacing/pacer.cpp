#include "service/pacing/pacer.hpp"

namespace belay {

std::string_view to_string(StopReason reason) {
  if (reason == StopReason::wall_time) return "wall time";
  return reason == StopReason::file ? "stop file" : "signal";
}

namespace detail {
namespace {

// A crowded file system, for as long as no save has been timed.
constexpr double guessed_latency = 0.5;
constexpr double guessed_bytes_per_second = 10e6;  // Of each rank.

bool can_stop(Call call) {
  return call == Call::finish_step || call == Call::snapshot || call == Call::commit_snapshot;
}

StopReason reason_for(StopRequest request) {
  if (request == StopRequest::signal) return StopReason::signal;
  return request == StopRequest::file ? StopReason::file : StopReason::wall_time;
}

}  // namespace

Pacer::Pacer(Job& job, Levels& levels)
    : job_(job),
      levels_(levels),
      intervals_{{job.options.device.every, job.options.memory.every, job.options.node.every,
                  job.options.disk.every}} {}

void Pacer::open() {
  const double now = job_.now();
  stop_triggers_.open(job_.comm, job_.options.stop, now, now - job_.platform.launched_at, job_.log);
  tuner_.open(job_.comm, *job_.platform.files);
}

void Pacer::close() {
  std::ignore = attempt([&] { tuner_.close(); });
  stop_triggers_.close();
}

template <class Holds>
LevelSet Pacer::where(Holds holds) const {
  LevelSet levels;
  for (const Level level : all_levels) levels[level] = holds(level);
  return levels_.that_are_on(levels);
}

LevelSet Pacer::regular() const {
  return where([&](Level level) { return intervals_[level] != never; });
}

LevelSet Pacer::due_at(std::int64_t step) {
  return where([&](Level level) {
    if (pace_[level] == 0) {
      const std::int64_t steps = intervals_[level].steps();
      return steps != 0 && step / steps > job_.lineage.step() / steps;
    }
    const SnapshotLevel* target = levels_.find(level);
    if (target == nullptr) return false;
    // A rollback has abandoned its later saves.
    if (saved_step_[level] > job_.lineage.step()) {
      saved_step_[level] = target->newest().value_or(SnapshotInfo{}).step;
    }
    // One that is not ready would stay due, and so be captured or waited for at every step.
    return step - saved_step_[level] >= pace_[level] && target->takes_more();
  });
}

Interval Pacer::interval(Level level) const {
  return pace_[level] != 0 ? Interval(pace_[level]) : intervals_[level];
}

void Pacer::note_save(Level level) {
  saved_at_[level] = job_.now();
  saved_step_[level] = job_.lineage.step();
}

void Pacer::note_own_snapshot(bool is_at_new_step) {
  snapshots_at_one_step_ = is_at_new_step ? 0 : snapshots_at_one_step_ + 1;
  constexpr std::int64_t suspiciously_many = 10;
  for (const Level level : {Level::node, Level::disk}) {
    const std::int64_t steps = interval(level).steps();
    if (steps == 0 || snapshots_at_one_step_ < std::max(steps, suspiciously_many) ||
        std::exchange(has_warned_of_steps_, true)) {
      continue;
    }
    job_.log.warning(
        "{}.every counts steps, but the last {} snapshots were all of step {}; say which step each "
        "is of, or give the interval as a time",
        to_string(level), snapshots_at_one_step_, job_.lineage.step());
  }
}

void Pacer::add_to(Vote& vote) {
  const double now = job_.now();
  if (vote.call == Call::start || vote.call == Call::restart) stop_triggers_.skip_to(now);
  if (vote.error || !can_stop(vote.call)) return;
  vote.overdue = where([&](Level level) {
    return intervals_[level].seconds() != 0 &&
           now - saved_at_[level] >= intervals_[level].seconds();
  });
  vote.error = attempt([&] {
    if (job_.heartbeat->take_stop_request() && levels_.disk() != nullptr)
      stop_triggers_.hold(StopRequest::signal);
    vote.stop = stop_triggers_.poll(now, forecast_stop());
    const LevelSet tuned = where([&](Level level) { return intervals_[level] == automatic; });
    if (!tuned.any()) return;
    vote.pace = tuner_.pace(tuned, regular());
    tuner_.keep_history();
  });
}

void Pacer::follow(const Tally& tally) {
  if (!can_stop(static_cast<Call>(tally.call.max))) return;
  pace_ = tally.pace;
  stop_triggers_.hold(tally.stop);
}

SaveForecast Pacer::forecast_stop() const {
  if (!stop_triggers_.has_deadline()) return {};
  const Meter& meter = job_.meter;
  // The state may have grown since the last snapshot, and there may never have been one.
  std::uint64_t bytes = 0;
  for (Entry* entry : job_.table->restart_entries()) {
    bytes += entry->stream() != nullptr || entry->patches() != nullptr
                 ? entry->peak_bytes
                 : entry->saved_bytes().size();
  }
  bytes = std::max(bytes, meter.newest_bytes());
  const std::optional<double> measured = meter.cautious_save_cost(Level::disk, bytes);
  const double guess = guessed_latency + (static_cast<double>(bytes) / guessed_bytes_per_second);
  const int saves = levels_.disk()->busy() ? 2 : 1;
  const double node = meter.cautious_save_cost(Level::node, bytes).value_or(0);
  return {(saves * measured.value_or(guess)) + node, measured.has_value()};
}

void Pacer::answer(StopRequest request) {
  if (request == StopRequest::time_a_save) {
    const double timed = job_.meter.cautious_save_cost(Level::disk, 0).value_or(0);
    stop_triggers_.note_timed_save(job_.now());
    if (!job_.comm.any(stop_triggers_.is_late(job_.now(), timed))) return;
    stop_triggers_.hold(StopRequest::wall_time);
  }
  if (!std::exchange(stop_reason_, reason_for(request))) {
    const std::string_view why = to_string(*stop_reason_);
    job_.log.info("stopping at step {}, for the {}", job_.lineage.step(), why);
    job_.trace.mark("stop", job_.now(), {.step = job_.lineage.step(), .note = why});
  }
  job_.trace.flush();
}

void Pacer::clear_stop() {
  stop_reason_.reset();
  stop_triggers_.clear();
}

}  // namespace detail
}  // namespace belay
