#include "service/recovery/search.hpp"

#include <algorithm>

namespace belay::detail {

bool is_damage(const Error& error) {
  return error.code() == ErrorCode::damaged || error.code() == ErrorCode::unknown_format ||
         error.code() == ErrorCode::io_failed;
}

Search::Search(Job& job, Levels& levels, Saver& saver, std::span<SnapshotLevel* const> among)
    : job_(job), levels_(levels), saver_(saver) {
  for (SnapshotLevel* level : among) listings_.push_back({level});
}

void Search::add_files_from_elsewhere(std::vector<Candidate> files) {
  listings_.push_back({nullptr, std::deque(files.begin(), files.end())});
}

void Search::list(Listing& listing) {
  // A ring changes while it is searched, and costs nothing to list.
  if (listing.left && (listing.level == nullptr || listing.level->level() > Level::memory)) return;
  saver_.drain(*listing.level);
  const std::vector<Candidate> found = listing.level->candidates();
  listing.left.emplace(found.begin(), found.end());
  listing.was_empty = found.empty();
}

std::optional<Source> Search::take(std::uint64_t lowest_id, std::uint64_t highest_id) {
  // Stores that were written by separate services have no ids in common, but they do have steps.
  const bool goes_by_step = is_for_any_run && levels_.has_several_node_stores();
  const auto is_newer = [&](const SnapshotInfo& a, const SnapshotInfo& b) {
    return goes_by_step && a.run != b.run ? a.step > b.step : a.id > b.id;
  };
  Listing* best = nullptr;
  std::deque<Candidate>::iterator found;
  for (Listing& listing : listings_) {
    const std::uint64_t above =
        best != nullptr ? found->info.id : std::max<std::uint64_t>(lowest_id, 1) - 1;
    if (!is_for_any_run && (above >= highest_id || !listing.level->may_hold_after(above))) continue;
    list(listing);
    const auto first = std::ranges::find_if(*listing.left, [&](const Candidate& candidate) {
      const SnapshotInfo& info = candidate.info;
      return candidate.problem || is_for_any_run ||
             (info.run == job_.lineage.run() && info.id >= lowest_id && info.id <= highest_id);
    });
    if (first == listing.left->end()) continue;
    // The id of a broken one is unknown, so it comes as soon as it is the first of its level.
    if (best == nullptr ||
        (!found->problem && (first->problem || is_newer(first->info, found->info)))) {
      best = &listing;
      found = first;
    }
  }
  if (best == nullptr) return std::nullopt;
  Source source{std::move(*found), best->level};
  best->left->erase(found);
  return source;
}

bool Search::has_more() const {
  return std::ranges::any_of(listings_,
                             [](const Listing& one) { return one.left && !one.left->empty(); });
}

bool Search::has_found_none_on(Level level) const {
  return std::ranges::any_of(listings_, [&](const Listing& one) {
    return one.level != nullptr && one.level->level() == level && one.was_empty;
  });
}

void Search::skip(const Source& source, const Error& why) {
  job_.comm.agree_on();
  if (!first_problem_) first_problem_ = why;
  last_problem_ = why;
  if (is_damage(why)) {
    ++job_.statistics.damaged_snapshots;
    job_.trace.mark("damaged snapshot", job_.now(),
                    {.step = job_.lineage.step(), .note = why.what()});
  } else {
    has_found_sound_ = true;
  }
  const SnapshotInfo& info = source.candidate.info;
  if (source.level() <= Level::memory) {
    job_.log.warning("skipping the {} snapshot of step {}: {}", to_string(source.level()),
                     info.step, why.what());
    levels_.rings().at(source.level()).drop(info.id);
  } else if (is_for_any_run) {
    job_.log.warning("skipping a checkpoint: {}", why.what());
  } else {
    job_.log.warning("skipping a copy on the {} level: {}", to_string(source.level()), why.what());
  }
}

}  // namespace belay::detail
