#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "belay/options.hpp"
#include "comm/comm.hpp"
#include "mallocplus/entry_table.hpp"
#include "memory/compactor.hpp"
#include "memory/ring.hpp"
#include "memory/spill.hpp"

namespace belay::detail {

/// The device's ring, the host's ring, and the one snapshot on its way from the first to the
/// second. Calls are local unless they say otherwise, and all ranks make the same ones.
class Rings {
 public:
  struct Held {
    SnapshotPtr snapshot{};
    Level level = Level::memory;

    [[nodiscard]] std::uint64_t id() const { return snapshot ? snapshot->info().id : 0; }
  };

  /// `budget` is this rank's, in bytes, or 0. `let_saves_finish` is collective, and may give room.
  Rings(const Options& options, std::uint64_t budget, EntryTable& table,
        std::function<void()> let_saves_finish);
  Rings(const Rings&) = delete;
  Rings& operator=(const Rings&) = delete;

  [[nodiscard]] Ring& at(Level level) { return level == Level::device ? device_ : host_; }
  /// Of both rings with the same id, the device's.
  [[nodiscard]] Held newest(std::uint64_t highest_id = UINT64_MAX) const;
  /// Newest first.
  [[nodiscard]] std::vector<SnapshotCopy> list() const;

  [[nodiscard]] SnapshotPtr blank();
  void recycle(SnapshotPtr snapshot);

  /// See SnapshotLevel::pin. In a full ring, new snapshots then only replace each other.
  void pin(std::uint64_t highest_id) { pinned_id_ = highest_id; }
  [[nodiscard]] bool takes_more(Level level) const;
  void put(Level level, SnapshotPtr snapshot);
  void drop_after(Level level, std::uint64_t id);
  void drop_all() {
    drop_after(Level::device, 0);
    drop_after(Level::memory, 0);
  }

  /// The copy of the group with this prefix, or null.
  [[nodiscard]] SnapshotPtr& group(const std::string& prefix) { return groups_[prefix]; }
  void drop_groups() { groups_.clear(); }
  void drop_group(const std::string& prefix) {
    if (const auto found = groups_.find(prefix); found != groups_.end())
      recycle(std::move(found->second));
  }

  // The host's budget. To stay within it, a rank drops its oldest snapshots on its own. The ranks
  // agree on the highest such id before any of them looks at its ring again.

  [[nodiscard]] const Budget& budget() const { return budget_; }
  /// Before a capture: takes in what has been compressed, waiting if the room is needed.
  void prepare_capture();
  /// Before a capture on all ranks, so that making room for it evicts nothing that is pinned.
  void spare_pinned() {
    if (budget_.is_limited()) drop_unpinned(host_);
  }
  /// After a good one: throws unless its successor would fit beside it, and leaves room to
  /// compress the snapshot before it.
  void admit(const Snapshot& draft);
  [[nodiscard]] std::uint64_t evicted_id() const { return evicted_id_; }
  void evict_up_to(std::uint64_t id);
  /// Collective. The snapshot in a form that can be read, which takes its place in the ring. For
  /// room it lets saves finish, and then drops others.
  [[nodiscard]] SnapshotPtr unpack(const Comm& comm, const SnapshotPtr& snapshot);

  /// What the device's budget leaves, with all snapshots that anything still holds.
  [[nodiscard]] std::uint64_t device_room();
  /// How many snapshots like this one the budget holds beside the one being taken.
  [[nodiscard]] std::int64_t affordable_depth(const Snapshot& snapshot) const;
  void fit_device_ring(std::int64_t depth);
  /// After an overflow, so that the next snapshot may fit again.
  void free_device_slot();

  /// 0 if none.
  [[nodiscard]] std::uint64_t spilling_id() const;
  [[nodiscard]] bool is_copying() { return spill_ && !spill_->is_done(); }
  /// Only if none is in flight.
  void start_spill(SnapshotPtr snapshot);
  /// Collective. Puts it into the host's ring once all ranks have it, or returns why not.
  [[nodiscard]] std::optional<Error> finish_spill(const Comm& comm);

 private:
  [[nodiscard]] bool compresses(const Snapshot& like) const;
  void drop_unpinned(Ring& ring);
  bool relieve();
  bool evict_oldest();
  bool release_live_buffers();
  void finish_compressing();

  DeviceOptions device_options_;
  MemoryOptions memory_options_;
  const EntryTable* table_;
  std::function<void()> let_saves_finish_;
  std::uint64_t pinned_id_ = 0;
  Ring device_;
  Ring host_;
  std::vector<std::weak_ptr<Snapshot>> made_;

  std::map<std::string, SnapshotPtr> groups_;
  Budget budget_;
  std::optional<Spill> spill_;  // Its thread uses the budget.
  Compactor compactor_;
  std::uint64_t evicted_id_ = 0;
};

}  // namespace belay::detail
