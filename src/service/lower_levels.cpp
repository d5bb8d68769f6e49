#include "service/lower_levels.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "memory/flat_view.hpp"

namespace belay::detail {

void LowerLevels::add(std::unique_ptr<Store> store, bool in_background) {
  Slot& slot = slots_[store->level()];
  slot.store = std::move(store);
  slot.in_background = in_background;
}

std::uint64_t LowerLevels::highest_id() const {
  std::uint64_t highest = 0;
  for (const Slot& slot : slots_.values) {
    if (slot.last_saved) highest = std::max(highest, slot.last_saved->id);
  }
  return highest;
}

bool LowerLevels::is_busy() const {
  return std::ranges::any_of(slots_.values,
                             [](const Slot& slot) { return slot.store && slot.store->busy(); });
}

LevelSet LowerLevels::working() const {
  LevelSet levels;
  for (const Level level : all_levels) {
    const Store* held = store(level);
    levels[level] = held != nullptr && held->busy() && !held->ready();
  }
  return levels;
}

void LowerLevels::save(Level level, const SnapshotPtr& snapshot) {
  Slot& slot = slots_[level];
  drain(slot);
  slot.saved_before = std::exchange(slot.last_saved, snapshot->manifest().info);
  slot.may_hold_id = std::max(slot.may_hold_id, slot.last_saved->id);
  slot.last_save_failed = false;
  const double since = meter_->now();
  note_failure(slot, attempt([&] { slot.store->save(flatten(*comm_, snapshot)); }));
  meter_->began_write(level, snapshot->info().step, snapshot->total_bytes(), since);
  if (!slot.in_background) drain(slot);
}

void LowerLevels::advance(const LevelSet& working) {
  for (const Level level : all_levels) {
    Slot& slot = slots_[level];
    if (slot.store && slot.store->busy() && !working[level]) advance(slot);
  }
}

void LowerLevels::advance(Slot& slot) {
  const double since = meter_->now();
  Store& store = *slot.store;
  const std::optional<Error> error = attempt([&] { store.advance(); });
  meter_->waited_for_write(store.level(), since);
  if (!store.busy()) meter_->ended_write(store.level(), store.background_seconds(), error);
  note_failure(slot, error);
}

void LowerLevels::drain() {
  for (Slot& slot : slots_.values) drain(slot);
}

void LowerLevels::drain(Slot& slot) {
  while (slot.store && slot.store->busy()) advance(slot);
}

void LowerLevels::note_failure(Slot& slot, std::optional<Error> error) {
  if (!error) return;
  slot.last_save_failed = true;
  if (!deferred_) {
    deferred_ =
        Error(error->code(),
              fmt::format("step {} was not saved to the {} level: {}", slot.last_saved->step,
                          to_string(slot.store->level()), error->cause()),
              site_of(*error));
  }
  slot.last_saved = slot.saved_before;
}

void LowerLevels::throw_deferred() {
  if (const auto error = std::exchange(deferred_, std::nullopt)) throw Error(*error);
}

std::vector<Source> LowerLevels::sources() {
  struct Ranked {
    std::uint64_t id;
    Source source;
  };
  drain();
  std::vector<Ranked> ranked;
  for (const Slot& slot : slots_.values) {
    if (!slot.store) continue;
    std::uint64_t id = UINT64_MAX;
    for (Candidate& candidate : slot.store->candidates()) {
      // The id of a broken one is unknown, so it keeps its place behind the one before it.
      if (!candidate.problem) id = std::min(id, candidate.info.id);
      ranked.push_back({id, {std::move(candidate), slot.store.get()}});
    }
  }
  std::ranges::stable_sort(ranked, std::greater{}, &Ranked::id);
  std::vector<Source> sorted;
  sorted.reserve(ranked.size());
  for (Ranked& item : ranked) sorted.push_back(std::move(item.source));
  return sorted;
}

void LowerLevels::begin_run(std::uint64_t run) {
  for (Slot& slot : slots_.values) {
    if (slot.store) continue_from(slot, {.run = run});
  }
}

void LowerLevels::forget_what_is_held() {
  for (Slot& slot : slots_.values) slot.may_hold_id = slot.store ? UINT64_MAX : 0;
}

LevelSet LowerLevels::abandon_after(const SnapshotInfo& head) {
  LevelSet emptied;
  for (const Level level : all_levels) {
    Slot& slot = slots_[level];
    if (slot.may_hold_id <= head.id) continue;
    drain(slot);
    emptied[level] = slot.store->is_emptied_by(head);
    if (!emptied[level]) continue_from(slot, head);
  }
  return emptied;
}

void LowerLevels::refill(const LevelSet& levels, const SnapshotInfo& head,
                         const SnapshotPtr& snapshot) {
  for (const Level level : all_levels) {
    if (!levels[level]) continue;
    Slot& slot = slots_[level];
    const std::optional<Error> earlier = deferred_;
    if (snapshot) save(level, snapshot);
    continue_from(slot, head);
    if (slot.last_saved || !snapshot) continue;
    // Abandoning may have made the room that the first try lacked.
    deferred_ = earlier;
    save(level, snapshot);
    drain(slot);
  }
}

void LowerLevels::continue_from(Slot& slot, const SnapshotInfo& head) {
  drain(slot);
  slot.last_saved = slot.store->continue_from(head);
  slot.may_hold_id = slot.last_saved ? slot.last_saved->id : 0;
}

void LowerLevels::close(bool run_completed) {
  drain();
  // If the last checkpoint has failed, the node copies may be the newest that there is.
  if (slots_[Level::disk].last_save_failed) run_completed = false;
  for (Slot& slot : slots_.values) {
    if (!slot.store) continue;
    const auto error = attempt([&] { slot.store->close(run_completed && !deferred_); });
    if (!deferred_) deferred_ = error;
    slot.store.reset();
  }
}

}  // namespace belay::detail
