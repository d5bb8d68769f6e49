#pragma once

#include <cstdint>
#include <optional>

#include "base/level_set.hpp"
#include "comm/comm.hpp"

// Every public collective call opens with the same allreduce of the same size. So ranks that are in
// different calls meet there and get an error, where they would otherwise hang.

namespace belay::detail {

enum class Call {
  open,
  start,
  resume,
  restart,
  finish_step,
  check,
  snapshot,
  begin_snapshot,
  commit_snapshot,
  rollback,
  wait,
  restore,
  check_group,
  snapshot_group,
  rollback_group,
  check_replay,
  job_statistics,
  node_store,
  before_capture,
  close,  // Stays last: a tally shows whether any rank is closing.
};

/// What a rank asks of a good step. Of several, the last in this list counts.
enum class StopRequest {
  none,
  time_a_save,  ///< The wall time may be near, and nobody knows how long a save takes.
  wall_time,
  file,
  signal,
};

/// What went wrong on a rank that has found no fault. Of several, the last in this list counts.
enum class Trouble {
  none,
  unsaved,    ///< The state could not be copied, or could not be restored from the copy.
  unchecked,  ///< One of the application's checks or sums has thrown.
};

struct Vote {
  Call call = Call::open;
  std::int64_t step = 0;
  std::uint64_t arguments = 0;  ///< A hash of those that must be alike.
  std::uint64_t schema = 0;
  std::uint64_t replicas = 0;
  std::uint64_t judge = 0;  ///< A hash of the sums and the clock that the application has set up.
  std::optional<Error> error{};
  bool has_fault = false;
  Trouble trouble = Trouble::none;
  double time = 0;
  LevelSet overdue{};                     ///< By this rank's clock.
  LevelSet working{};                     ///< Its background save cannot advance yet.
  bool overflowed = false;                ///< Its snapshot did not fit on the device.
  std::int64_t device_depth = INT32_MAX;  ///< That its budget allows.
  StopRequest stop = StopRequest::none;
  PerLevel<std::int64_t> pace{};  ///< Steps between automatic saves, or 0 for no opinion.
  bool trace_is_due = false;
  std::uint64_t evicted_id = 0;  ///< The newest snapshot that its budget has pushed out.
  bool has_new_boxes = false;    ///< They have yet to be held against those of the other ranks.
};

struct Tally {
  struct Range {
    std::int64_t min;
    std::int64_t max;
    [[nodiscard]] bool agreed() const { return min == max; }
  };

  Range call, step, arguments, schema, replicas, judge;
  std::optional<Error> error;
  std::optional<int> fault_rank;
  double time = 0;  ///< The earliest.
  LevelSet overdue;
  LevelSet working;
  bool overflowed = false;
  std::int64_t device_depth = 0;  ///< The least.
  StopRequest stop = StopRequest::none;
  PerLevel<std::int64_t> pace{};  ///< The longest: the slowest rank's saves hold up all.
  bool trace_is_due = false;
  std::uint64_t evicted_id = 0;
  Trouble trouble = Trouble::none;
  bool has_new_boxes = false;

  /// Throws the first rank's error, or that the ranks are in different calls.
  void settle() const;
};

/// One allreduce. Settle the result on all ranks.
Tally count_votes(const Comm& comm, const Vote& mine);

}  // namespace belay::detail
