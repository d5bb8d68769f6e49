#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/comm.hpp"
#include "memory/ring.hpp"
#include "memory/spill.hpp"
#include "service/retry_policy.hpp"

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

  Rings(const Options& options, const RetryPolicy& retries);

  [[nodiscard]] Ring& at(Level level) { return level == Level::device ? device_ : host_; }
  /// Of both rings with the same id, the device's.
  [[nodiscard]] Held newest(std::uint64_t highest_id = UINT64_MAX) const;
  /// Newest first.
  [[nodiscard]] std::vector<SnapshotCopy> list() const;

  [[nodiscard]] SnapshotPtr blank();
  void recycle(SnapshotPtr snapshot);

  /// On the way back up from a fall, new snapshots must not push out the old ones that later
  /// attempts will need. In a full ring they only replace each other.
  [[nodiscard]] bool takes_more(Level level) const;
  void put(Level level, SnapshotPtr snapshot);
  void drop_after(std::uint64_t id);

  /// What the budget leaves, with all snapshots that anything still holds.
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
  DeviceOptions device_options_;
  const RetryPolicy* retries_;
  Ring device_;
  Ring host_;
  std::vector<std::weak_ptr<Snapshot>> made_;
  std::optional<Spill> spill_;
};

}  // namespace belay::detail
