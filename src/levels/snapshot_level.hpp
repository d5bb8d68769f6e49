#pragma once

#include <variant>

#include "io/store.hpp"
#include "memory/snapshot.hpp"

namespace belay::detail {

/// A place that keeps snapshots: a ring, a node store or the disk. Calls are collective unless they
/// are const, and all ranks get the same answers.
class SnapshotLevel {
 public:
  /// A ring hands out the snapshot itself.
  using Copy = std::variant<SnapshotPtr, std::unique_ptr<SnapshotReader>>;

  virtual ~SnapshotLevel() = default;
  [[nodiscard]] virtual Level level() const = 0;

  /// Only if !is_busy(). This and advance() return the failure of the save.
  [[nodiscard]] virtual std::optional<Error> save(const SnapshotPtr& snapshot) = 0;
  [[nodiscard]] virtual bool is_busy() const = 0;
  /// Unlike the others, it may differ between ranks: advance() would have to wait for this one.
  [[nodiscard]] virtual bool is_working() const = 0;
  [[nodiscard]] virtual std::optional<Error> advance() = 0;
  /// Whether a save now would neither wait nor be dropped for the sake of pinned snapshots.
  [[nodiscard]] virtual bool takes_more() const = 0;
  /// The last that it was given or has restored, unless that has failed or been abandoned.
  [[nodiscard]] virtual std::optional<SnapshotInfo> newest() const = 0;

  /// False spares listing it, which would wait for a save in flight.
  [[nodiscard]] virtual bool may_hold_after(std::uint64_t id) const = 0;
  /// Newest first. This and the rest only if !is_busy().
  [[nodiscard]] virtual std::vector<Candidate> candidates() = 0;
  [[nodiscard]] virtual Copy open(const Candidate& candidate) = 0;

  /// Gives up, for good, all that does not lead to `head`.
  virtual void abandon(const SnapshotInfo& head) = 0;
  /// Local. New snapshots do not push out those with at most this id. 0 pins none.
  virtual void pin(std::uint64_t highest_id) = 0;
};

}  // namespace belay::detail
