#pragma once

#include "levels/levels.hpp"
#include "service/job.hpp"
#include "service/pacing/pacer.hpp"

namespace belay::detail {

/// A copy of the state that no level has yet.
struct Capture {
  SnapshotPtr snapshot{};
  bool overflowed = false;        ///< Some rank had no room for it on the GPU.
  std::int64_t device_depth = 0;  ///< That the budgets of all ranks allow.
};

/// Gives snapshots to the levels, and sees their saves through. A failed save must not stop a
/// rollback or the next save, so it is kept until throw_failure().
///
/// Calls are collective unless they say otherwise, and throw only what failed before them.
class Saver {
 public:
  Saver(Job& job, Levels& levels, Pacer& pacer) : job_(job), levels_(levels), pacer_(pacer) {}

  /// Local. The levels whose interval ends on the way from the present step to this one.
  [[nodiscard]] LevelSet due_at(std::int64_t step);
  /// Local. What is taken for a slower level is free for the first ring.
  [[nodiscard]] LevelSet with_ring(LevelSet levels);
  /// Local. The same, less the rings that should not get a regular snapshot now.
  [[nodiscard]] LevelSet choose(LevelSet due);

  /// Right after an agreement. The snapshot has been labelled, and becomes the head.
  void save(Capture capture, LevelSet levels, double since);
  /// Waits for it, and returns its failure instead of keeping it.
  [[nodiscard]] std::optional<Error> save_now(SnapshotLevel& level, const SnapshotPtr& snapshot);

  /// Advances the saves that no rank is still working on.
  void advance(const LevelSet& working);
  void drain();
  void drain(SnapshotLevel& level);

  // Local.
  /// Only one failure can be thrown, so any other is logged.
  void report(const std::optional<Error>& failure);
  void report(Level level, const std::optional<Error>& failure);
  /// It only warns if the stores up to this level are too full for this snapshot.
  void excuse_lack_of_space(std::uint64_t id, Level up_to) {
    excused_id_ = id;
    excused_up_to_ = up_to;
  }
  [[nodiscard]] bool has_failure() const { return failure_.has_value(); }
  void throw_failure();

 private:
  [[nodiscard]] std::optional<Error> begin(SnapshotLevel& level, const SnapshotPtr& snapshot);
  [[nodiscard]] std::optional<Error> advance(SnapshotLevel& level);
  void note_overflow(const Snapshot& snapshot);

  Job& job_;
  Levels& levels_;
  Pacer& pacer_;
  PerLevel<std::uint64_t> saving_id_;
  std::uint64_t excused_id_ = 0;
  Level excused_up_to_ = Level::node;
  bool is_spill_postponed_ = false;
  std::optional<Error> failure_;
};

}  // namespace belay::detail
