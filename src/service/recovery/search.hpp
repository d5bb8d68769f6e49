#pragma once

#include <deque>

#include "service/saver.hpp"

namespace belay::detail {

/// A candidate, and the level that offers it. That is null for a file from elsewhere.
struct Source {
  Candidate candidate;
  SnapshotLevel* holder = nullptr;

  [[nodiscard]] Level level() const { return holder != nullptr ? holder->level() : Level::disk; }
};

/// A walk through the copies of some levels, from the newest to the oldest, and of equal ones the
/// fastest first. Calls are collective unless they are const.
class Search {
 public:
  Search(Job& job, Levels& levels, Saver& saver, std::span<SnapshotLevel* const> among);
  /// Local.
  void add_files_from_elsewhere(std::vector<Candidate> files);

  /// The next with an id in this range, or that cannot be read. While a run is under way, only its
  /// own count.
  [[nodiscard]] std::optional<Source> take(std::uint64_t lowest_id = 0,
                                           std::uint64_t highest_id = UINT64_MAX);
  /// Of the levels that have been listed.
  [[nodiscard]] bool has_more() const;
  [[nodiscard]] bool has_found_none_on(Level level) const;

  /// Warns that this copy is of no use, and counts it if it is damaged.
  void skip(const Source& source, const Error& why);
  [[nodiscard]] const std::optional<Error>& first_problem() const { return first_problem_; }
  [[nodiscard]] const std::optional<Error>& last_problem() const { return last_problem_; }
  [[nodiscard]] bool has_found_only_damage() const { return first_problem_ && !has_found_sound_; }

  bool is_for_any_run = false;

 private:
  struct Listing {
    SnapshotLevel* level;
    std::optional<std::deque<Candidate>> left{};
    bool was_empty = false;
  };

  void list(Listing& listing);

  Job& job_;
  Levels& levels_;
  Saver& saver_;
  std::vector<Listing> listings_;
  std::optional<Error> first_problem_;
  std::optional<Error> last_problem_;
  bool has_found_sound_ = false;
};

/// Whether the copy's own bytes are at fault. Not too_new: that file is sound.
bool is_damage(const Error& error);

}  // namespace belay::detail
