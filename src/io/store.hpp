#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/manifest.hpp"
#include "belay/checkpoint.hpp"
#include "belay/error.hpp"
#include "comm/phased_job.hpp"

// The levels below the ring, as the service sees them. Calls are collective unless they say
// otherwise, and return or throw alike on all ranks.

namespace belay::detail {

struct RowRange {
  std::uint64_t first = 0;  ///< Counted through all ranks' rows; 0 for replicated data.
  std::uint64_t count = 0;

  bool operator==(const RowRange&) const = default;
};

struct ReadRequest {
  std::size_t array = 0;  ///< Its place in Contents::arrays.
  RowRange rows;
  std::byte* destination = nullptr;
};

/// A stored snapshot, open for reading. Its destructor is local.
class SnapshotReader {
 public:
  virtual ~SnapshotReader() = default;

  /// Local. The same on all ranks, and valid for make_spec.
  [[nodiscard]] virtual const Contents& contents() const = 0;
  /// For each array, the rows that the writer with this rank's number held. Only for as many ranks
  /// as wrote it.
  [[nodiscard]] virtual std::vector<RowRange> written_rows() = 0;
  /// Reads and verifies, into this machine's byte order. All ranks list the same arrays in the same
  /// order. After an error the destinations hold nothing of use.
  virtual void read(std::span<const ReadRequest> requests) = 0;
  /// Local. Whether read_here() reaches all rows, and not only those that this rank wrote.
  [[nodiscard]] virtual bool is_shared() const = 0;
  /// Local. The same for any range of the bytes of the whole array.
  virtual void read_here(std::size_t array, std::uint64_t offset, std::span<std::byte> bytes) = 0;
};

/// A snapshot that a level holds, whose data has not been verified yet.
struct Candidate {
  std::filesystem::path path;
  SnapshotInfo info;             ///< As far as it is known, if there is a problem.
  std::optional<Error> problem;  ///< Why it cannot be opened.
  int crashed_restores = 0;      ///< Launches that died between begin_restore and end_restore.
};

/// Whether `info` may be `head` or its ancestor. Nothing leads to a head with id 0.
inline bool leads_to(const SnapshotInfo& info, const SnapshotInfo& head) {
  const bool is_on_another_branch = head.parent != 0 && info.id > head.parent && info.id != head.id;
  return head.id != 0 && info.run == head.run && info.id <= head.id && info.step <= head.step &&
         !is_on_another_branch;
}

/// What a save's thread and its store tell each other.
struct SaveFlags : StopFlag {
  std::atomic<bool> is_done_with_snapshot = false;
};

/// A level that keeps its copies in files, and saves in the background. Its destructor is local:
/// it stops background work and commits nothing.
class Store {
 public:
  virtual ~Store() = default;

  /// Local.
  [[nodiscard]] virtual Level level() const = 0;
  /// Local. On this rank's node.
  [[nodiscard]] virtual const std::filesystem::path& folder() const = 0;

  /// Starts to save. Only if !busy(). Even a save that is not in the background is ended by
  /// advance(). Lets go of the snapshot as soon as it can, and always on the caller's thread.
  void save(std::shared_ptr<const SnapshotView> snapshot);
  /// Local, and the same on all ranks: a save has begun and is neither committed nor failed.
  [[nodiscard]] bool busy() const { return is_busy_; }
  /// Local and quick: advance() would not have to wait for this rank.
  [[nodiscard]] bool ready() const;
  /// Waits for the background phase of the save, then starts the next or commits. If the save has
  /// failed, it cleans up, is no longer busy, and throws.
  void advance();
  /// Local.
  [[nodiscard]] bool is_in_background() const { return threading_ != Threading::caller; }
  /// Local. For how long this rank's thread worked on the saves that have ended since the last
  /// call.
  [[nodiscard]] double take_background_seconds() { return std::exchange(background_seconds_, 0); }

  /// What can be resumed, newest first. Only if !busy().
  [[nodiscard]] virtual std::vector<Candidate> candidates() = 0;
  [[nodiscard]] virtual std::unique_ptr<SnapshotReader> open(const Candidate& candidate) = 0;
  /// Leave and remove a mark by which the next launch sees that this one died while restoring.
  virtual void begin_restore(const Candidate& candidate) = 0;
  virtual void end_restore(const Candidate& candidate) = 0;

  /// The run goes on from `head`. Durably abandons all that does not lead to it, and returns the
  /// newest that stays. Only if !busy().
  virtual std::optional<SnapshotInfo> continue_from(const SnapshotInfo& head) = 0;
  /// Whether it holds anything, of which continue_from would leave nothing to resume from.
  [[nodiscard]] virtual bool is_emptied_by(const SnapshotInfo& head) = 0;
  /// Local. New copies do not push out those with at most this id. 0 pins none.
  void pin(std::uint64_t highest_id) { pinned_id_ = highest_id; }

  /// Only if !busy(). `run_completed` says that nobody will want to resume.
  void close(bool run_completed);
  /// Local. Gives up the folders.
  void drop();

 protected:
  Store(const Comm& comm, bool background);
  void open_channel();
  /// For the destructor, since the thread uses the members of the derived class.
  void stop_saving() { job_.reset(); }
  void require_idle() const;
  [[nodiscard]] std::uint64_t pinned_id() const { return pinned_id_; }

  virtual void prepare_save() = 0;
  /// Local. Both arguments outlive the phases.
  virtual std::vector<Phase> plan_save(const SnapshotView& snapshot, SaveFlags& flags) = 0;
  /// Never throws. Returns whether to try again, for which the snapshot must still be held.
  virtual bool end_save(std::optional<Error>& error) = 0;
  /// The collective part of close(), and then the local one, which never throws.
  virtual void leave(bool /*run_completed*/) {}
  virtual void release() = 0;

  Comm comm_;
  Threading threading_;

 private:
  void start_job();
  void release_snapshot_if_written() const;

  Comm channel_;
  bool is_busy_ = false;
  bool is_closed_ = false;
  std::atomic<std::uint64_t> pinned_id_ = 0;
  double background_seconds_ = 0;
  std::optional<Error> failure_;
  mutable std::shared_ptr<const SnapshotView> snapshot_;
  std::shared_ptr<SaveFlags> flags_;
  std::optional<PhasedJob> job_;
};

}  // namespace belay::detail
