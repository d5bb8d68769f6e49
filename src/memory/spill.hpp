#pragma once

#include <memory>
#include <optional>

#include "belay/error.hpp"
#include "memory/budget.hpp"
#include "memory/snapshot.hpp"

namespace belay::detail {

/// A snapshot's device arrays on their way to pinned memory, on a stream of their own. Their
/// checksums go with them, and so cover the copy too. Local.
class Spill {
 public:
  /// A failure waits for finish().
  Spill(SnapshotPtr source, const std::function<SnapshotPtr()>& make_blank, const Budget& budget);
  Spill(const Spill&) = delete;
  Spill& operator=(const Spill&) = delete;
  /// Waits, so that no copy lands in a buffer that has gone back to the pool.
  ~Spill();

  [[nodiscard]] const SnapshotPtr& source() const { return source_; }
  [[nodiscard]] bool is_done();
  /// Waits, and returns the snapshot on the host.
  [[nodiscard]] SnapshotPtr finish();

 private:
  void queue_copies(const Budget& budget);

  SnapshotPtr source_;
  SnapshotPtr target_;
  std::vector<Buffer> landing_;  // Held even if queueing stops half-way.
  std::unique_ptr<Event> copied_;
  std::optional<Error> error_;
};

}  // namespace belay::detail
