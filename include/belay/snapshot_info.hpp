#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "belay/export.hpp"

namespace belay {

/// Where a snapshot is kept, from the fastest to the safest.
enum class Level { device, memory, node, disk };

BELAY_API std::string_view to_string(Level level);

/// Which snapshot this is. Steps repeat after a rollback; ids do not.
struct SnapshotInfo {
  std::uint64_t run = 0;     ///< Drawn at a fresh start, and kept across restarts.
  std::uint64_t id = 0;      ///< Rises within a run, not always by one.
  std::uint64_t parent = 0;  ///< The snapshot that this state grew from, or 0.
  std::int64_t step = 0;
  std::optional<double> time{};  ///< Simulated time, if the service tracks it.

  bool operator==(const SnapshotInfo&) const = default;
};

/// A snapshot, and the level on which it was found.
struct SnapshotCopy : SnapshotInfo {
  Level level = Level::memory;
};

}  // namespace belay
