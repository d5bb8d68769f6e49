#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/level_set.hpp"
#include "comm/comm.hpp"
#include "io/store.hpp"
#include "memory/snapshot.hpp"
#include "service/observing/meter.hpp"

namespace belay::detail {

/// A candidate, and the level that offers it. `store` is null for a file from elsewhere.
struct Source {
  Candidate candidate;
  Store* store = nullptr;

  [[nodiscard]] Level level() const { return store != nullptr ? store->level() : Level::disk; }
};

/// The levels below the ring. A failed save must not stop a rollback or the next save, so it is
/// kept until throw_deferred(). Calls are collective unless they are const.
class LowerLevels {
 public:
  LowerLevels(const Comm& comm, Meter& meter) : comm_(&comm), meter_(&meter) {}

  /// Local. Faster levels first. Saves to a level that is not `in_background` end within save().
  void add(std::unique_ptr<Store> store, bool in_background);

  [[nodiscard]] Store* store(Level level) const { return slots_[level].store.get(); }
  [[nodiscard]] std::optional<SnapshotInfo> last_saved(Level level) const {
    return slots_[level].last_saved;
  }
  [[nodiscard]] std::uint64_t highest_id() const;
  [[nodiscard]] bool is_busy() const;
  /// The levels whose save cannot advance yet on this rank.
  [[nodiscard]] LevelSet working() const;

  /// Waits for the level's previous save first, which bounds the memory that saves hold.
  void save(Level level, const SnapshotPtr& snapshot);
  /// Advances the saves that no rank is still working on.
  void advance(const LevelSet& working);
  void drain();
  /// Local.
  void defer(const std::optional<Error>& error) {
    if (!deferred_) deferred_ = error;
  }
  void throw_deferred();

  /// All candidates, newest first, and of equal ones the faster level first.
  [[nodiscard]] std::vector<Source> sources();
  /// Abandons all, for a run that starts afresh.
  void begin_run(std::uint64_t run);
  /// Local. The next head may be of another run, or the levels may hold what earlier launches left.
  void forget_what_is_held();
  /// Abandons what does not lead to `head`, at no cost for levels that hold nothing newer. Levels
  /// that would lose their last copy are left alone and returned: give them to refill().
  [[nodiscard]] LevelSet abandon_after(const SnapshotInfo& head);
  /// Saves `snapshot`, which is `head`, to these levels, and only then abandons the rest. So a job
  /// that dies meanwhile does not start afresh. They abandon even if it is null or cannot be saved.
  void refill(const LevelSet& levels, const SnapshotInfo& head, const SnapshotPtr& snapshot);
  void close(bool run_completed);

 private:
  struct Slot {
    std::unique_ptr<Store> store;
    bool in_background = false;
    std::optional<SnapshotInfo> last_saved;
    std::optional<SnapshotInfo> saved_before;
    /// It holds no higher id. A save that failed late may still have left its file.
    std::uint64_t may_hold_id = 0;
    bool last_save_failed = false;
  };

  void advance(Slot& slot);
  void drain(Slot& slot);
  void continue_from(Slot& slot, const SnapshotInfo& head);
  void note_failure(Slot& slot, std::optional<Error> error);

  const Comm* comm_;
  Meter* meter_;
  PerLevel<Slot> slots_;
  std::optional<Error> deferred_;
};

}  // namespace belay::detail
