#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <optional>
#include <thread>

#include "belay/error.hpp"
#include "memory/budget.hpp"
#include "memory/snapshot.hpp"

namespace belay::detail {

/// A snapshot's device arrays on their way to pinned memory. Their checksums go with them, and so
/// cover the copy too. Local.
///
/// A GPU does one download at a time, so a thread queues it in pieces, between which the solver's
/// own get through.
class Spill {
 public:
  /// A failure waits for finish(). With `is_paced`, it mostly leaves the link to the solver until
  /// then.
  Spill(SnapshotPtr source, const std::function<SnapshotPtr()>& make_blank, const Budget& budget,
        bool is_paced);
  Spill(const Spill&) = delete;
  Spill& operator=(const Spill&) = delete;
  /// Waits for the pieces in flight, so that none lands in a buffer that has gone back to the pool.
  ~Spill();

  [[nodiscard]] const SnapshotPtr& source() const { return source_; }
  [[nodiscard]] bool is_done() const { return is_done_; }
  /// Waits, and returns the snapshot on the host.
  [[nodiscard]] SnapshotPtr finish();

 private:
  enum class Pace { slow, steady, awaited, cancelled };
  /// From a buffer, or from patches that were lent.
  struct Copy {
    Buffer to;
    std::span<const std::byte> from{};
    SavedPatchesPtr patches{};
  };

  void make_room(const Budget& budget);
  void copy_all();
  void queue_piece(std::byte* to, std::span<const std::byte> from);
  void rest_after(std::chrono::steady_clock::time_point began);
  void end_with(Pace pace);

  SnapshotPtr source_;
  SnapshotPtr target_;
  std::vector<Copy> copies_;
  std::array<std::unique_ptr<Event>, 2> in_flight_;
  std::optional<Error> error_;
  std::atomic<Pace> pace_;
  std::atomic<bool> is_done_ = false;
  std::mutex mutex_;
  std::condition_variable pace_changed_;
  std::thread thread_;
};

}  // namespace belay::detail
