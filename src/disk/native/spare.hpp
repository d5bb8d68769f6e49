#pragma once

#include <deque>
#include <filesystem>

#include "io/changed_pages.hpp"

// A differential write goes into the files of a retired checkpoint, the spare. It has the name of
// an unfinished file meanwhile, so no reader opens it and the next launch removes it.

namespace belay::detail {

struct Draft;

/// What this rank has written into the newest checkpoints. Retention makes one of them the spare.
class WriteHistory {
 public:
  /// Null if it is unknown.
  [[nodiscard]] const PageSums* find(std::uint64_t file_id) const;
  void add(std::uint64_t file_id, PageSums sums, int keep);

 private:
  std::deque<std::pair<std::uint64_t, PageSums>> files_;
};

/// On rank 0. The id of a spare that can be written and has no other name. Otherwise it removes the
/// spare, and returns 0.
std::uint64_t examine_spare(const std::filesystem::path& spare, FileSystem& files);

/// On rank 0, once the draft has its empty main file. Gives it the spare's files, at its own sizes.
void take_over_spare(const Draft& draft);

}  // namespace belay::detail
