#include "service/saver.hpp"

namespace belay::detail {

LevelSet Saver::due_at(std::int64_t step) {
  LevelSet due = pacer_.due_at(step);
  if (is_spill_postponed_ && !levels_.find(Level::memory)->is_busy()) due[Level::memory] = true;
  return due;
}

LevelSet Saver::with_ring(LevelSet levels) {
  const Level first = levels_.find(Level::device) != nullptr ? Level::device : Level::memory;
  levels[first] = levels[first] || pacer_.regular()[first];
  return levels;
}

LevelSet Saver::choose(LevelSet due) {
  due = with_ring(due);
  for (const Level ring : {Level::device, Level::memory}) {
    due[ring] = due[ring] && levels_.find(ring)->takes_more();
  }
  // With a ring on the device to fall back on, the solver need never wait for the host's copy.
  if (due[Level::memory] && due[Level::device] && levels_.find(Level::memory)->is_busy()) {
    due[Level::memory] = false;
    is_spill_postponed_ = true;
  }
  return due;
}

void Saver::save(Capture capture, LevelSet levels, double since) {
  const SnapshotPtr& snapshot = capture.snapshot;
  snapshot->protect();
  job_.lineage.set_head(snapshot->info());
  const bool is_diverted = capture.overflowed && std::exchange(levels[Level::device], false);
  if (is_diverted) levels[Level::memory] = true;
  for (const Level level : all_levels) {
    if (!levels[level]) continue;
    SnapshotLevel& target = *levels_.find(level);
    drain(target);
    report(level, begin(target, snapshot));
    const bool must_wait = level > Level::memory
                               ? !static_cast<StoredLevel&>(target).store().is_in_background()
                               : capture.overflowed;
    if (must_wait) drain(target);
    if (level == Level::device) levels_.rings().fit_device_ring(capture.device_depth);
    if (level == Level::memory) is_spill_postponed_ = false;
    if (level == Level::memory && is_diverted) note_overflow(*snapshot);
    job_.meter.saved(level, snapshot->info().step, snapshot->total_bytes(), since);
    pacer_.note_save(level);
    since = job_.now();
  }
  levels_.rings().recycle(std::move(capture.snapshot));
}

void Saver::note_overflow(const Snapshot& snapshot) {
  Rings& rings = levels_.rings();
  if (rings.newest().id() == snapshot.info().id) rings.free_device_slot();
  if (++job_.statistics.device_overflows > 1) return;
  job_.log.warning(
      "the snapshot of step {} went to the host, because {} full. That is slower, and is said only "
      "once",
      snapshot.info().step,
      job_.options.device.budget != 0 ? "device.budget or the GPU is" : "the GPU is");
}

std::optional<Error> Saver::save_now(SnapshotLevel& level, const SnapshotPtr& snapshot) {
  drain(level);
  std::optional<Error> failure = begin(level, snapshot);
  while (level.is_busy()) failure = advance(level);
  return failure;
}

std::optional<Error> Saver::begin(SnapshotLevel& level, const SnapshotPtr& snapshot) {
  const double since = job_.now();
  std::optional<Error> failure = level.save(snapshot);
  saving_id_[level.level()] = snapshot->info().id;
  if (level.is_busy() || failure) {
    job_.meter.began_write(level.level(), snapshot->info().step, snapshot->total_bytes(), since);
  }
  if (failure) job_.meter.ended_write(level.level(), 0, failure);
  return failure;
}

std::optional<Error> Saver::advance(SnapshotLevel& level) {
  const double since = job_.now();
  std::optional<Error> failure = level.advance();
  if (level.level() == Level::memory) {
    job_.meter.ended_spill(failure);
    return failure;
  }
  job_.meter.waited_for_write(level.level(), since);
  if (!level.is_busy()) {
    job_.meter.ended_write(
        level.level(), static_cast<StoredLevel&>(level).store().take_background_seconds(), failure);
  }
  return failure;
}

void Saver::advance(const LevelSet& working) {
  for (SnapshotLevel* level : levels_.all()) {
    if (level->is_busy() && !working[level->level()]) report(level->level(), advance(*level));
  }
}

void Saver::drain(SnapshotLevel& level) {
  while (level.is_busy()) report(level.level(), advance(level));
}

void Saver::drain() {
  for (SnapshotLevel* level : levels_.all()) drain(*level);
}

void Saver::report(Level level, const std::optional<Error>& failure) {
  const bool is_excused = failure && level > Level::memory && level <= excused_up_to_ &&
                          failure->code() == ErrorCode::no_space &&
                          saving_id_[level] == excused_id_;
  if (!is_excused) return report(failure);
  job_.log.warning("the run goes on, but {}", failure->what());
}

void Saver::report(const std::optional<Error>& failure) {
  if (!failure) return;
  if (failure_) return job_.log.warning("{}", failure->what());
  failure_ = failure;
}

void Saver::throw_failure() {
  if (const auto failure = std::exchange(failure_, std::nullopt)) throw Error(*failure);
}

}  // namespace belay::detail
