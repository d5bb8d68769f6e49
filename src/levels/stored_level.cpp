#include "levels/stored_level.hpp"

#include <algorithm>

#include "memory/flat_view.hpp"

namespace belay::detail {

std::optional<Error> StoredLevel::save(const SnapshotPtr& snapshot) {
  const auto error = comm_.attempt([&] { store_->save(flatten(comm_, snapshot)); });
  before_newest_ = std::exchange(newest_, snapshot->info());
  highest_id_ = std::max(highest_id_, newest_->id);
  has_last_save_failed_ = false;
  return note(error);
}

std::optional<Error> StoredLevel::advance() {
  comm_.agree_on();  // What store_ throws is then the save's own failure.
  return note(attempt([&] { store_->advance(); }));
}

std::optional<Error> StoredLevel::note(const std::optional<Error>& error) {
  if (!error) return std::nullopt;
  has_last_save_failed_ = true;
  return reworded(*error, "step {} was not saved to the {} level: {}",
                  std::exchange(newest_, before_newest_)->step, to_string(level()), error->cause());
}

void StoredLevel::abandon(const SnapshotInfo& head) {
  const std::optional<SnapshotInfo> newest = store_->continue_from(head);
  comm_.agree_on();
  newest_ = newest;
  highest_id_ = newest ? newest->id : 0;
}

}  // namespace belay::detail
