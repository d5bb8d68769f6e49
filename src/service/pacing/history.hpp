#pragma once

#include <filesystem>

#include "io/file_system.hpp"

namespace belay::detail {

/// What the launches in one checkpoint folder have seen, kept there for automatic intervals.
struct History {
  double seconds = 0;  ///< For which they ran, in all.
  double interruptions = 0;
  double node_cost = 0;  ///< Of a save, in seconds, or 0.
  double disk_cost = 0;
};

/// Local. Empty if there is no file. A launch that was still running counts as interrupted.
History read_history(FileSystem& files, const std::filesystem::path& path);
/// Local. Atomic but not synced, since losing it only costs some tuning.
void write_history(FileSystem& files, const std::filesystem::path& path, const History& history,
                   bool is_running);

}  // namespace belay::detail
