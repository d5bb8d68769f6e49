#pragma once

#include <cstdint>

#include "belay/options.hpp"
#include "service/level_set.hpp"

namespace belay::detail {

/// When each level saves. Steps are the same on all ranks; clocks are not, so what is overdue goes
/// to a vote.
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
  void note_save(Level level, double now) { saved_at_[level] = now; }

 private:
  template <class Holds>
  static LevelSet where(Holds holds) {
    LevelSet levels;
    for (const Level level : all_levels) levels[level] = holds(level);
    return levels;
  }

  PerLevel<Interval> intervals_;
  PerLevel<double> saved_at_;
};

}  // namespace belay::detail
