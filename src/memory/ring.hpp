#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "mallocplus/spaces.hpp"
#include "memory/snapshot.hpp"

namespace belay::detail {

/// The newest snapshots of one rank. All ranks make the same changes to theirs.
class Ring {
 public:
  explicit Ring(int depth) : depth_(depth) {}

  /// Oldest first.
  [[nodiscard]] std::span<const SnapshotPtr> snapshots() const { return snapshots_; }
  [[nodiscard]] bool is_full() const { return snapshots_.size() >= depth_; }
  /// Drops the oldest that no longer fit.
  void set_depth(std::size_t depth);
  /// The newest with at most this id, or null.
  [[nodiscard]] SnapshotPtr newest(std::uint64_t highest_id = UINT64_MAX) const;

  /// So that the next push() cannot fail.
  void make_room();
  /// An empty snapshot whose lists have room, or null.
  [[nodiscard]] SnapshotPtr take_spare() { return std::move(spare_); }
  /// Lets go of a snapshot that is not in the ring.
  void recycle(SnapshotPtr snapshot);

  /// Drops the oldest if the ring is full. With `thins`, it first drops the snapshot that this one
  /// stands in for, so that the ring holds one each from about 1, 2, 4, 8 ... pushes ago.
  void push(SnapshotPtr snapshot, bool thins = false);
  /// Puts it in place of the one with its id.
  void replace(SnapshotPtr snapshot);
  void drop(std::uint64_t id);
  void drop_after(std::uint64_t id);

  /// See belay::damage_newest_snapshot.
  bool damage_newest(Spaces& spaces);

 private:
  [[nodiscard]] std::uint64_t next_ordinal() const {
    return ordinals_.empty() ? 0 : ordinals_.back() + 1;
  }

  std::size_t depth_;
  std::vector<SnapshotPtr> snapshots_;
  std::vector<std::uint64_t> ordinals_;  // Of each: 1 more than that of the one pushed before it.
  SnapshotPtr spare_;
};

}  // namespace belay::detail
