// Where the tuner, the stop triggers and the trace meet the ballot.

#include <algorithm>

#include "service/engine.hpp"
#include "service/observing/job_statistics.hpp"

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

StopReason reason_for(Urge urge) {
  if (urge == Urge::signal) return StopReason::signal;
  return urge == Urge::file ? StopReason::file : StopReason::wall_time;
}

}  // namespace

void Engine::open_observers() {
  stop_triggers_.open(comm_, options_.stop, now(), now() - platform_.launched_at, log_);
  trace_.open(comm_, options_.trace, *platform_.files, log_);
  trace_.set_origin(now());
  tuner_.open(comm_, *platform_.files);
}

void Engine::vote_on_timing(Vote& vote) {
  const double time = now();
  if (vote.call == Call::start || vote.call == Call::restart) stop_triggers_.skip_to(time);
  if (vote.error || !can_stop(vote.call)) return;
  vote.error = attempt([&] {
    vote.urge = stop_triggers_.poll(time, forecast_stop());
    if (const LevelSet tuned = schedule_.tuned(); tuned.any()) {
      vote.pace = tuner_.pace(in_use(tuned), in_use(schedule_.regular()));
      tuner_.keep_history();
    }
  });
}

void Engine::follow_timing(const Tally& tally, Verdict& verdict) {
  if (!can_stop(static_cast<Call>(tally.call.max))) return;
  schedule_.set_pace(tally.pace);
  stop_triggers_.hold(tally.urge);
  verdict.urge = tally.urge;
  if (tally.urge != Urge::none) verdict.overdue[Level::disk] = true;
}

LevelSet Engine::due_at(std::int64_t step) {
  const LevelSet tuned = schedule_.tuned();
  for (const Level level : all_levels) {
    if (!tuned[level] || schedule_.saved_step(level) < step) continue;
    const std::optional<SnapshotInfo> newest = last_saved(level);
    schedule_.rewind(level, newest ? newest->step : 0);
  }
  LevelSet due = in_use(schedule_.due_at(step));
  for (const Level level : all_levels) {
    if (!tuned[level]) continue;
    // It would stay due, and so be captured or waited for at every step.
    const bool is_ready =
        level <= Level::memory ? rings_.takes_more(level) : !levels_.store(level)->busy();
    due[level] = due[level] && is_ready;
  }
  return due;
}

SaveForecast Engine::forecast_stop() const {
  if (!stop_triggers_.has_deadline()) return {};
  // The state may have grown since the last snapshot, and there may never have been one.
  std::uint64_t bytes = 0;
  for (Entry* entry : table_->restart_entries()) {
    bytes += entry->stream || entry->patches ? entry->peak_bytes : entry->saved_bytes().size();
  }
  bytes = std::max(bytes, meter_.newest_bytes());
  const std::optional<double> measured = meter_.cautious_save_cost(Level::disk, bytes);
  const double guess = guessed_latency + (static_cast<double>(bytes) / guessed_bytes_per_second);
  const int saves = levels_.store(Level::disk)->busy() ? 2 : 1;
  const double node = meter_.cautious_save_cost(Level::node, bytes).value_or(0);
  return {(saves * measured.value_or(guess)) + node, measured.has_value()};
}

Fall Engine::take_fall(std::int64_t failed_step, const Verdict& verdict) {
  const double since = now();
  trace_.mark("fall", since, {.step = failed_step, .note = verdict.fault->reason});
  if (!retries_.in_episode()) tuner_.note_new_fall();
  Fall fall;
  try {
    fall = recover(failed_step, verdict);
  } catch (const Error& error) {
    gave_up_at_ = head_id_;
    trace_.span("give up", since, now(), {.step = failed_step, .note = error.what()});
    trace_.flush();
    throw;
  }
  trace_.span("recovery", since, now(),
              {.step = fall.restored.step, .note = fmt::format("attempt {}", fall.attempt)});
  // The attempts that are left may take longer than the job has.
  if (verdict.urge > Urge::time_a_save) {
    levels_.defer(attempt([&] { save_restored_state(); }));
    answer_urge(verdict.urge);
  }
  meter_.begin_step();
  return fall;
}

void Engine::save_restored_state() {
  levels_.drain();
  const std::optional<SnapshotInfo> on_disk = levels_.last_saved(Level::disk);
  if (on_disk && on_disk->step == step_) return;
  const double since = now();
  Verdict verdict = capture_restored_state();
  verdict.overflowed = false;  // No ring is to get it.
  LevelSet levels;
  levels[Level::disk] = true;
  accept(verdict, next_info(time_), levels, since);
}

void Engine::answer_urge(Urge urge) {
  if (urge == Urge::none) return;
  levels_.drain();
  if (urge == Urge::time_a_save) {
    const double timed = meter_.cautious_save_cost(Level::disk, 0).value_or(0);
    stop_triggers_.note_timed_save(now());
    if (!comm_.any(stop_triggers_.is_late(now(), timed))) return;
    stop_triggers_.hold(Urge::wall_time);
  }
  if (!std::exchange(stop_reason_, reason_for(urge))) {
    const std::string_view why = to_string(*stop_reason_);
    log_.info("stopping at step {}, for the {}", step_, why);
    trace_.mark("stop", now(), {.step = step_, .note = why});
  }
  trace_.flush();
}

void Engine::clear_stop() {
  stop_reason_.reset();
  stop_triggers_.clear();
}

JobStatistics Engine::job_statistics() {
  agree_on_call(Call::job_statistics, 0, [] {});
  return gather_statistics(comm_, statistics_);
}

}  // namespace detail
}  // namespace belay
