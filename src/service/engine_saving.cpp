#include "belay/limits.hpp"
#include "service/engine.hpp"

namespace belay::detail {

std::optional<Fall> Engine::finish_step(const CheckResult& own_check) {
  const double since = now();
  const std::int64_t step = step_ + 1;
  LevelSet due = due_at(step);
  if (spill_postponed_ && rings_.spilling_id() == 0) due[Level::memory] = true;
  const auto trial = [&] {
    return Trial{.call = Call::finish_step,
                 .step = step,
                 .own_check = &own_check,
                 .captures = due.any(),
                 .error = attempt([&] {
                   if (run_ == 0)
                     fail(ErrorCode::invalid_call, "call start, resume or restart first");
                   if (unfinished_) fail(ErrorCode::invalid_call, "call commit_snapshot first");
                 })};
  };
  Verdict verdict = try_state(trial());
  meter_.took_steps(1);
  for (const Level level : all_levels) due[level] = due[level] || verdict.overdue[level];
  if (!verdict.fault && due.any() && !verdict.draft) verdict = try_state(trial());
  if (verdict.fault) {
    meter_.checked(since);
    return take_fall(step, verdict);
  }
  if (verdict.urge != Urge::none) due[Level::disk] = true;

  rings_.drop_groups();
  step_ = step;
  retries_.reached({step_, verdict.time, time_});
  time_ = verdict.time;
  if (verdict.draft) due = to_save(due);
  if (due.any()) {
    accept(verdict, next_info(time_), due, since);
  } else {
    rings_.recycle(std::move(verdict.draft));
    meter_.checked(since);
  }
  answer_urge(verdict.urge);
  meter_.begin_step();
  levels_.throw_deferred();
  return std::nullopt;
}

LevelSet Engine::in_use(LevelSet levels) const {
  levels[Level::device] = levels[Level::device] && table_->has_restart_data_on_device();
  return levels;
}

// What is taken for a slower level is free for the first ring.
LevelSet Engine::with_ring(LevelSet levels) const {
  const Level first = table_->has_restart_data_on_device() ? Level::device : Level::memory;
  levels[first] = levels[first] || schedule_.regular()[first];
  return levels;
}

LevelSet Engine::to_save(LevelSet due) {
  due = with_ring(due);
  for (const Level ring : {Level::device, Level::memory})
    due[ring] = due[ring] && rings_.takes_more(ring);
  // With a ring on the device to fall back on, the solver need never wait for the host's copy.
  if (due[Level::memory] && due[Level::device] && rings_.spilling_id() != 0) {
    due[Level::memory] = false;
    spill_postponed_ = true;
  }
  return due;
}

SnapshotInfo Engine::next_info(std::optional<double> time) {
  return {.run = run_, .id = next_id_++, .parent = head_id_, .step = step_, .time = time};
}

void Engine::label(Snapshot& snapshot, const SnapshotInfo& info) const {
  Manifest& manifest = snapshot.edit_manifest();
  manifest.info = info;
  manifest.schema_version = options_.schema_version;
  manifest.conserved = judge_.references();
}

void Engine::accept(Verdict& verdict, const SnapshotInfo& info, LevelSet levels, double since) {
  SnapshotPtr snapshot = std::move(verdict.draft);
  label(*snapshot, info);
  snapshot->protect();
  head_id_ = info.id;
  const bool is_diverted = verdict.overflowed && std::exchange(levels[Level::device], false);
  levels[Level::memory] = levels[Level::memory] || is_diverted;

  for (const Level level : all_levels) {
    if (!levels[level]) continue;
    if (level == Level::device) {
      rings_.put(level, snapshot);
      rings_.fit_device_ring(verdict.device_depth);
    } else if (level == Level::memory) {
      save_to_host(snapshot, is_diverted);
    } else {
      levels_.save(level, snapshot);
    }
    count_save(level, *snapshot, since);
    since = now();
  }
  rings_.recycle(std::move(snapshot));
}

void Engine::save_to_host(const SnapshotPtr& snapshot, bool is_diverted) {
  finish_spill();
  spill_postponed_ = false;
  if (snapshot->gpu() == nullptr) {
    rings_.put(Level::memory, snapshot);
    return;
  }
  rings_.start_spill(snapshot);
  meter_.began_spill(snapshot->info().step);
  if (!is_diverted) return;
  finish_spill();
  if (rings_.newest().id() == snapshot->info().id) rings_.free_device_slot();
  if (++statistics_.device_overflows == 1) {
    log_.warning(
        "the snapshot of step {} went to the host, because {} full. That is slower, "
        "and is said only once",
        snapshot->info().step,
        options_.device.budget != 0 ? "device.budget or the GPU is" : "the GPU is");
  }
}

void Engine::count_save(Level level, const Snapshot& snapshot, double since) {
  meter_.saved(level, snapshot.info().step, snapshot.total_bytes(), since);
  schedule_.note_save(level, now(), snapshot.info().step);
}

Engine::Trial Engine::trial_for(Call call, const SnapshotRequest& request) const {
  static const CheckResult passed;
  Trial trial{.call = call,
              .step = request.step.value_or(step_),
              .arguments = static_cast<std::uint64_t>(request.level),
              .own_check = &passed,
              .captures = true};
  trial.error = attempt([&] {
    if (unfinished_) fail(ErrorCode::invalid_call, "call commit_snapshot first");
    const bool is_on = request.level == Level::device ? table_->has_restart_data_on_device()
                                                      : request.level == Level::memory ||
                                                            levels_.store(request.level) != nullptr;
    if (!is_on) {
      fail(ErrorCode::invalid_argument, "the {} level is off", to_string(request.level));
    }
    if (trial.step < step_ || trial.step > limits::step) {
      fail(ErrorCode::invalid_argument, "a snapshot cannot have step {} when the run is at step {}",
           trial.step, step_);
    }
    validate_attributes(request.attributes);
  });
  return trial;
}

SnapshotInfo Engine::save_on_request(Trial trial, const SnapshotRequest& request) {
  const double since = now();
  const std::int64_t step = trial.step;
  Verdict verdict = try_state(std::move(trial));
  if (verdict.fault) {
    fail(ErrorCode::check_failed, "step {} was not saved: {}", step, verdict.fault->reason);
  }
  if (run_ != 0 && step > step_) meter_.took_steps(step - step_);
  if (run_ == 0) begin_run();
  if (step != step_) rings_.drop_groups();
  step_ = step;
  retries_.reached({step_, verdict.time, time_});
  time_ = verdict.time;
  verdict.draft->edit_manifest().attributes = request.attributes;
  LevelSet levels;
  levels[Level::disk] = verdict.urge != Urge::none;
  levels[request.level] = true;
  const SnapshotInfo info = next_info(time_);
  accept(verdict, info, with_ring(levels), since);
  answer_urge(verdict.urge);
  levels_.throw_deferred();
  return info;
}

SnapshotInfo Engine::snapshot(const SnapshotRequest& request) {
  return save_on_request(trial_for(Call::snapshot, request), request);
}

void Engine::begin_snapshot(const SnapshotRequest& request) {
  Trial trial = trial_for(Call::commit_snapshot, request);
  std::optional<Unfinished> unfinished;
  const auto prepare = [&] {
    require_state(true);
    trial.draft = rings_.blank();
    unfinished = {request, trial, {}};
  };
  agree({.call = Call::begin_snapshot,
         .step = trial.step,
         .arguments = trial.arguments,
         .error = trial.error ? trial.error : attempt(prepare)});
  unfinished_ = std::move(unfinished);
  // Arrays cannot be added a second time if a save turns out to hold their room.
  if (rings_.budget().is_limited()) levels_.drain();
}

void Engine::add_to_snapshot(std::string_view name) {
  if (!unfinished_) fail(ErrorCode::invalid_call, "call begin_snapshot first");
  Trial& trial = unfinished_->trial;
  if (trial.error) return;
  trial.error = attempt([&] {
    require_state(true);
    Entry* const entry = table_->get(name).get();
    if (entry->spec->has(scratch)) {
      fail(ErrorCode::invalid_argument, at_array(name), "scratch arrays are never saved");
    }
    if (!unfinished_->added.emplace(name).second) {
      fail(ErrorCode::duplicate_name, at_array(name), "it is already in this snapshot");
    }
    capture(trial, {&entry, 1});
  });
  if (trial.error) trial.draft.reset();
}

SnapshotInfo Engine::commit_snapshot() {
  if (!unfinished_) {
    agree_on_call(Call::commit_snapshot, 0,
                  [] { fail(ErrorCode::invalid_call, "call begin_snapshot first"); });
  }
  try {
    const SnapshotRequest request = std::move(unfinished_->request);
    const SnapshotInfo info = save_on_request(std::move(unfinished_->trial), request);
    unfinished_.reset();
    return info;
  } catch (const Error&) {
    unfinished_.reset();
    throw;
  }
}

}  // namespace belay::detail
