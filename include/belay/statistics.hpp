#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "belay/export.hpp"
#include "belay/snapshot_info.hpp"

namespace belay {

struct LevelStatistics {
  std::uint64_t saves = 0;
  std::uint64_t saved_bytes = 0;
  /// For which saves held up the caller. On the first level, this includes the checks of those
  /// steps, because one pass does both.
  double save_seconds = 0;
  std::uint64_t restores = 0;
  double restore_seconds = 0;
  double background_seconds = 0;  ///< For which saves went on behind the caller.
  std::uint64_t steps_lost = 0;   ///< By going back to this level.
  double lost_seconds = 0;        ///< Those steps, at the recent time per step.
};

/// What protection has cost this rank since the service was made.
struct Statistics {
  std::uint64_t verdicts = 0;
  double check_seconds = 0;  ///< On steps that saved nothing.
  std::uint64_t falls = 0;
  std::uint64_t steps_lost = 0;
  std::uint64_t damaged_snapshots = 0;  ///< Found and skipped.
  std::uint64_t device_overflows = 0;   ///< Snapshots that went to the host for want of room.
  double group_seconds = 0;             ///< Spent on checking, saving and restoring groups.
  std::array<LevelStatistics, 4> levels{};

  LevelStatistics& operator[](Level level) { return levels[static_cast<std::size_t>(level)]; }
  const LevelStatistics& operator[](Level level) const {
    return levels[static_cast<std::size_t>(level)];
  }
};

/// One figure over all ranks.
struct Spread {
  double min = 0;
  double mean = 0;
  double max = 0;
};

/// The members mean what they mean in LevelStatistics.
struct JobLevelStatistics {
  Spread saves, saved_bytes, save_seconds, background_seconds;
  Spread restores, restore_seconds, steps_lost, lost_seconds;
};

/// What protection has cost all ranks.
struct JobStatistics {
  int ranks = 0;
  Spread check_seconds;
  std::array<JobLevelStatistics, 4> levels{};

  const JobLevelStatistics& operator[](Level level) const {
    return levels[static_cast<std::size_t>(level)];
  }
};

/// Local. A table of the levels that were used.
BELAY_API std::string to_string(const JobStatistics& statistics);

}  // namespace belay
