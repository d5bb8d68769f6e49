#pragma once

#include <cstdint>

#include "base/level_set.hpp"
#include "belay/options.hpp"

namespace belay::detail {

/// When each level saves. Steps are the same on all ranks; clocks are not, so what is overdue goes
/// to a vote, and so does the pace of automatic levels.
class Schedule {
 public:
  explicit Schedule(const Options& options) {
    intervals_[Level::memory] = options.memory.every;
    intervals_[Level::device] = options.device.every;
    intervals_[Level::node] = options.node.every;
    intervals_[Level::disk] = options.disk.every;
  }

  /// The levels that have an interval.
  [[nodiscard]] LevelSet regular() const {
    return where([&](Level level) { return intervals_[level] != never; });
  }
  [[nodiscard]] LevelSet due_at(std::int64_t step) const {
    return where([&](Level level) {
      if (pace_[level] != 0) return step - saved_step_[level] >= pace_[level];
      const std::int64_t steps = intervals_[level].steps();
      return steps != 0 && step % steps == 0;
    });
  }
  [[nodiscard]] LevelSet overdue(double now) const {
    return where([&](Level level) {
      const double seconds = intervals_[level].seconds();
      return seconds != 0 && now - saved_at_[level] >= seconds;
    });
  }
  [[nodiscard]] LevelSet tuned() const {
    return where([&](Level level) { return intervals_[level] == automatic; });
  }
  [[nodiscard]] Interval in_force(Level level) const {
    return pace_[level] != 0 ? Interval(pace_[level]) : intervals_[level];
  }
  [[nodiscard]] std::int64_t saved_step(Level level) const { return saved_step_[level]; }

  void note_save(Level level, double now, std::int64_t step) {
    saved_at_[level] = now;
    saved_step_[level] = step;
  }
  /// A rollback has abandoned the level's later saves.
  void rewind(Level level, std::int64_t step) { saved_step_[level] = step; }
  void set_pace(const PerLevel<std::int64_t>& steps) { pace_ = steps; }

 private:
  template <class Holds>
  static LevelSet where(Holds holds) {
    LevelSet levels;
    for (const Level level : all_levels) levels[level] = holds(level);
    return levels;
  }

  PerLevel<Interval> intervals_;
  PerLevel<double> saved_at_;
  PerLevel<std::int64_t> saved_step_;
  PerLevel<std::int64_t> pace_;
};

}  // namespace belay::detail
