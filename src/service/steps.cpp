// The calls of an Engine that judge the state and save it.

#include <fmt/format.h>

#include "belay/limits.hpp"
#include "memory/restore.hpp"
#include "service/engine.hpp"

namespace belay::detail {
namespace {

std::string group_prefix(std::string_view group) {
  if (group.ends_with('/')) group.remove_suffix(1);
  return std::string(group) + '/';
}

}  // namespace

std::optional<Fall> Engine::finish_step(const CheckResult& own_check) {
  const double since = job.now();
  const std::int64_t step = job.lineage.step() + 1;
  LevelSet due;
  Trial trial{{.call = Call::finish_step, .step = step}, &own_check};
  trial.vote.error = attempt([&] {
    if (!job.lineage.has_begun())
      fail(ErrorCode::invalid_call, "call start, resume or restart first");
    require_finished();
    due = saver.due_at(step);
    trial.borrows = levels.work_in_place();
  });
  trial.captures = due.any();
  if (trial.captures) announce_capture(trial.vote);
  Outcome outcome = judge(trial);
  job.meter.took_steps(1);
  due |= outcome.overdue;
  // Only the ballot could tell that a clock or a stop asks for a snapshot.
  if (!outcome.fault && due.any() && !trial.captures) {
    if (job.before_capture) job.comm.agree([&] { call_application(job.before_capture); });
    static_cast<Verdict&>(outcome) = examiner.capture(Call::finish_step, step, trial.borrows);
  }
  if (outcome.fault) {
    job.meter.checked(since);
    announce_fault(*outcome.fault);
    return take_fall(step, outcome);
  }
  recovery.reach(step, outcome.time);
  if (due.any()) due = saver.choose(due);
  if (due.any()) {
    save(std::move(outcome.capture), due, since);
  } else {
    levels.rings().recycle(std::move(outcome.capture.snapshot));
    job.meter.checked(since);
  }
  answer(outcome.stop);
  job.meter.begin_step();
  saver.throw_failure();
  return std::nullopt;
}

SnapshotInfo Engine::save(Capture capture, LevelSet targets, double since) {
  const SnapshotInfo info = job.lineage.next_snapshot();
  examiner.label(*capture.snapshot, info);
  const std::optional<SnapshotInfo> on_disk = levels.last_saved(Level::disk);
  saver.save(std::move(capture), targets, since);
  // A folder has one file for each step.
  if (targets[Level::disk] && on_disk && on_disk->step == info.step)
    recovery.replace(on_disk->id, info.id);
  return info;
}

void Engine::answer(StopRequest stop) {
  if (stop == StopRequest::none) return;
  saver.drain();
  pacer.answer(stop);
}

void Engine::refuse_bad_state(std::int64_t step, const Fault& fault) const {
  throw job.comm
      .attempt(
          [&] { fail(ErrorCode::check_failed, "step {} was not saved: {}", step, fault.reason); })
      .value();
}

Fall Engine::take_fall(std::int64_t failed_step, Outcome& outcome) {
  const double since = job.now();
  job.trace.mark("fall", since, {.step = failed_step, .note = outcome.fault->reason});
  if (!recovery.is_retrying()) pacer.note_new_fall();
  Fall fall;
  if (const auto error = attempt([&] { fall = recovery.take_fall(failed_step, outcome); })) {
    job.trace.span("give up", since, job.now(), {.step = failed_step, .note = error->what()});
    job.trace.flush();
    // An uncaught error ends the job, and rank 0 must have had its say by then.
    if (job.heartbeat->is_on() && is_lasting(*error)) {
      job.heartbeat->update([&](Standing& now) {
        now.error = error;
        now.verdict = Standing::Verdict::gave_up;
      });
      job.comm.agree_on();
    }
    throw Error(*error);
  }
  fmt::memory_buffer note;  // On the stack, since nothing here may throw on one rank.
  fmt::format_to(std::back_inserter(note), "attempt {}", fall.attempt);
  job.trace.span("recovery", since, job.now(),
                 {.step = fall.restored.step, .note = {note.data(), note.size()}});
  // The attempts that are left may take longer than the job has. The disk may have this step
  // already, but not what has been changed in the kept arrays since.
  if (outcome.stop > StopRequest::time_a_save) {
    saver.report(attempt([&] { recovery.save_head_again(fall.restored); }));
    answer(outcome.stop);
  }
  job.meter.begin_step();
  job.lineage.stall();
  return fall;
}

std::optional<Fault> Engine::check(const CheckResult& own_check) {
  const double since = job.now();
  Trial trial{{.call = Call::check, .step = job.lineage.step()}, &own_check};
  Outcome outcome = judge(trial);
  job.meter.checked(since);
  outcome.fault ? job.lineage.stall() : job.lineage.go_on();
  if (!outcome.fault) saver.throw_failure();
  return std::move(outcome.fault);
}

Engine::Requested Engine::prepare(Call call, const SnapshotRequest& request) {
  static const CheckResult passed;
  const std::int64_t step = request.step.value_or(job.lineage.step());
  Requested requested{
      {},
      {{.call = call, .step = step, .arguments = static_cast<std::uint64_t>(request.level)},
       &passed,
       true}};
  requested.trial.vote.error = attempt([&] {
    require_finished();
    if (levels.find(request.level) == nullptr) {
      fail(ErrorCode::invalid_argument, "the {} level is off", to_string(request.level));
    }
    if (step < job.lineage.step() || step > limits::step) {
      fail(ErrorCode::invalid_argument, "a snapshot cannot have step {} when the run is at step {}",
           step, job.lineage.step());
    }
    validate_attributes(request.attributes);
    requested.request = request;
    requested.trial.borrows = request.level > Level::memory && levels.work_in_place();
  });
  return requested;
}

SnapshotInfo Engine::save_on_request(Requested& requested) {
  const double since = job.now();
  const std::int64_t step = requested.trial.vote.step;
  Outcome outcome = judge(requested.trial);
  if (outcome.fault) refuse_bad_state(step, *outcome.fault);
  const bool is_first = !job.lineage.has_begun();
  const std::int64_t steps = step - job.lineage.step();
  LevelSet targets = is_first ? pacer.regular() : saver.due_at(step);
  targets |= outcome.overdue;
  targets[requested.request.level] = true;
  if (is_first) recovery.begin_run(step, outcome.time);
  if (!is_first && steps > 0) job.meter.took_steps(steps);
  recovery.reach(step, outcome.time);
  pacer.note_own_snapshot(is_first || steps > 0 || requested.request.level > Level::memory);
  outcome.capture.snapshot->edit_manifest().attributes = std::move(requested.request.attributes);
  const SnapshotInfo info = save(std::move(outcome.capture), saver.with_ring(targets), since);
  answer(outcome.stop);
  saver.throw_failure();
  return info;
}

SnapshotInfo Engine::snapshot(const SnapshotRequest& request) {
  Requested requested = prepare(Call::snapshot, request);
  announce_capture(requested.trial.vote);
  return save_on_request(requested);
}

void Engine::begin_snapshot(const SnapshotRequest& request) {
  Requested requested = prepare(Call::commit_snapshot, request);
  announce_capture(requested.trial.vote);
  Vote vote = requested.trial.vote;
  vote.call = Call::begin_snapshot;
  if (!vote.error) vote.error = attempt([&] { job.require_valid_state(); });
  open_call(vote);
  unfinished_ = std::move(requested);
  // Arrays cannot be added a second time if a save turns out to hold their room.
  if (levels.rings().budget().is_limited()) saver.drain();
}

void Engine::add_to_snapshot(std::string_view name) {
  if (!unfinished_) fail(ErrorCode::invalid_call, "call begin_snapshot first");
  Trial& trial = unfinished_->trial;
  if (!trial.vote.error) trial.vote.error = attempt([&] { examiner.add(trial, name); });
  if (trial.vote.error) trial.capture = {};
}

SnapshotInfo Engine::commit_snapshot() {
  if (!unfinished_) {
    open_call(Call::commit_snapshot, 0,
              [] { fail(ErrorCode::invalid_call, "call begin_snapshot first"); });
  }
  Requested requested = *std::exchange(unfinished_, std::nullopt);
  return save_on_request(requested);
}

std::optional<Fault> Engine::try_group(std::string_view group, const CheckResult& own_check,
                                       bool saves) {
  const double since = job.now();
  std::string prefix;
  SnapshotPtr* copy = nullptr;
  Trial trial{
      {.call = saves ? Call::snapshot_group : Call::check_group, .step = job.lineage.step()},
      &own_check,
      saves};
  trial.vote.error = attempt([&] {
    job.require_valid_state();
    trial.group = prefix = group_prefix(group);
    trial.vote.arguments = mix_text(0, prefix);
    if (job.table->restart_entries(prefix).empty()) {
      fail(ErrorCode::unknown_name, "no name of restart data begins with '{}'", prefix);
    }
    if (saves) copy = &levels.rings().group(prefix);
  });
  Outcome outcome = judge(trial);
  if (SnapshotPtr& snapshot = outcome.capture.snapshot) {
    snapshot->protect();
    levels.rings().recycle(std::exchange(*copy, std::move(snapshot)));
  }
  job.meter.worked_on_group(saves ? "save group" : "check group", prefix, job.lineage.step(),
                            since);
  return std::move(outcome.fault);
}

void Engine::drop_group(std::string_view group) { levels.rings().drop_group(group_prefix(group)); }

void Engine::rollback_group(std::string_view group) {
  const double since = job.now();
  std::string prefix;
  std::optional<StateChange> change;
  Vote vote{.call = Call::rollback_group, .step = job.lineage.step()};
  vote.error = attempt([&] {
    job.require_valid_state();
    prefix = group_prefix(group);
    vote.arguments = mix_text(0, prefix);
    const SnapshotPtr& copy = levels.rings().group(prefix);
    if (!copy)
      fail(ErrorCode::nothing_to_restore, "the group '{}' has no snapshot from this step", prefix);
    change = prepare_rollback(job.pass, *job.table, *copy, {.prefix = prefix});
  });
  open_call(vote);
  commit_everywhere(job.comm, *job.table, *change, job.pass);
  job.meter.worked_on_group("restore group", prefix, job.lineage.step(), since);
}

}  // namespace belay::detail
