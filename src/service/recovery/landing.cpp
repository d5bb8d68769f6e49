// The sequence that every rollback and restart ends with.

#include <algorithm>
#include <chrono>
#include <random>

#include "service/recovery/recovery.hpp"

namespace belay::detail {

// Of 52 bits, which any JSON reader holds exactly.
std::uint64_t Recovery::draw_run() const {
  std::int64_t run = 0;
  if (job_.comm.rank() == 0) {
    std::random_device random;
    run = std::uniform_int_distribution<std::int64_t>(1, std::int64_t{1} << 52)(random);
  }
  return job_.comm.max(run);
}

void Recovery::pass_earlier_ids() {
  const auto since_1970 = std::chrono::system_clock::now().time_since_epoch();
  job_.lineage.skip_ids_below(job_.comm.max(since_1970 / std::chrono::microseconds(1)));
}

void Recovery::begin_run(std::int64_t step, std::optional<double> time) {
  SnapshotInfo head{.step = step, .time = time};
  job_.comm.together([&] {
    head.run = draw_run();
    saver_.drain();
    for (StoredLevel& level : levels_.stored()) level.abandon({.run = head.run});
    if (!levels_.stored().empty()) pass_earlier_ids();
  });
  job_.lineage.set_head(head);
}

void Recovery::end_run() {
  levels_.rings().drop_all();
  retries_.reset();
  pin_base();
  job_.lineage.end_run();
  for (StoredLevel& level : levels_.stored()) level.forget_what_it_holds();
}

// Levels that would lose their last copy are left alone, and returned.
std::vector<StoredLevel*> Recovery::abandon_after(const SnapshotInfo& head) {
  std::vector<StoredLevel*> emptied;
  for (StoredLevel& level : levels_.stored()) {
    if (!level.may_hold_after(head.id)) continue;
    saver_.drain(level);
    if (level.store().is_emptied_by(head)) {
      emptied.push_back(&level);
    } else {
      level.abandon(head);
    }
  }
  return emptied;
}

// They get the head before they abandon the rest, so that a job that dies meanwhile does not start
// afresh. They abandon it even if the head cannot be saved.
void Recovery::refill(std::span<StoredLevel* const> emptied, const SnapshotInfo& head,
                      const SnapshotPtr& snapshot) {
  for (StoredLevel* level : emptied) {
    const bool has_failed = snapshot && saver_.save_now(*level, snapshot);
    level->abandon(head);
    // Abandoning may have made the room that the first try lacked.
    if (has_failed) saver_.report(level->level(), saver_.save_now(*level, snapshot));
  }
}

void Recovery::capture_head(Landing& landing) {
  Verdict verdict = examiner_.capture(Call::rollback, landing.head.step, levels_.work_in_place());
  if (verdict.fault) {
    fail(ErrorCode::check_failed, "step {} was not saved: {}", landing.head.step,
         verdict.fault->reason);
  }
  landing.capture = std::move(verdict.capture);
  landing.capture.snapshot->edit_manifest().attributes = restored_attributes_;
  examiner_.label(*landing.capture.snapshot, landing.head);
}

void Recovery::save_head_again(const SnapshotInfo& head) {
  const double since = job_.now();
  saver_.excuse_lack_of_space(0, Level::node);
  Landing landing{head};
  job_.comm.together([&] { capture_head(landing); });
  landing.wanted[Level::disk] = true;
  // The next launch would prefer it to the checkpoint.
  landing.wanted[Level::node] =
      levels_.last_saved(Level::node).value_or(SnapshotInfo{}).id == head.id;
  saver_.save(std::move(landing.capture), landing.wanted, since);
}

void Recovery::go_on_from(Landing landing) {
  const Comm& comm = job_.comm;
  const SnapshotInfo& head = landing.head;
  const std::vector<StoredLevel*> emptied = abandon_after(head);
  // If it can, this comes before the application's callbacks run, since those may end the job.
  const bool had_snapshot = landing.capture.snapshot != nullptr;
  if (had_snapshot) refill(emptied, head, landing.capture.snapshot);

  comm.agree_on();
  for (SnapshotLevel* level : levels_.all()) {
    if (level->level() <= Level::memory) level->abandon(head);
  }
  if (landing.change)
    commit_everywhere(comm, *job_.table, *landing.change, job_.pass, job_.on_rollback);
  job_.table->invalid = false;
  job_.lineage.set_head(head);
  examiner_.judge().set_references(std::move(landing.conserved));
  restored_attributes_ = std::move(landing.attributes);

  const double since = job_.now();
  if (!had_snapshot && (!emptied.empty() || landing.wanted.any())) {
    const auto failure = comm.attempt([&] { capture_head(landing); });
    if (failure) landing.capture = {};
    if (!emptied.empty()) saver_.report(failure);
    if (const auto error = comm.attempt([&] { refill(emptied, head, landing.capture.snapshot); })) {
      job_.table->invalid = true;  // The run must not go on beside a branch that is not abandoned.
      throw Error(*error);
    }
  }
  for (const StoredLevel& level : levels_.stored()) {
    const bool was_given = std::ranges::count(emptied, &level) != 0 ||
                           level.newest().value_or(SnapshotInfo{}).id == head.id;
    if (was_given && &level == levels_.find(level.level())) landing.wanted[level.level()] = false;
  }
  if (landing.capture.snapshot && landing.wanted.any()) {
    saver_.save(std::move(landing.capture), landing.wanted, since);
  }
}

}  // namespace belay::detail
