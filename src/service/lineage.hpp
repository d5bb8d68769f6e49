#pragma once

#include <algorithm>

#include "belay/snapshot_info.hpp"

namespace belay::detail {

/// Where a run stands, and which snapshot its state grew from. All ranks make the same changes to
/// theirs, none of which can fail.
class Lineage {
 public:
  enum class Phase {
    unbegun,
    running,
    stalled,  ///< A call has failed, or a state was judged bad, and nothing has gone well since.
    closed,
  };

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] bool has_begun() const {
    return phase_ == Phase::running || phase_ == Phase::stalled;
  }
  [[nodiscard]] std::uint64_t run() const { return run_; }
  [[nodiscard]] std::uint64_t head_id() const { return head_id_; }
  [[nodiscard]] std::int64_t step() const { return step_; }
  [[nodiscard]] std::optional<double> time() const { return time_; }

  /// What a snapshot of the present state would be.
  [[nodiscard]] SnapshotInfo next_snapshot() const {
    return {run_, next_id_, head_id_, step_, time_};
  }
  [[nodiscard]] std::uint64_t next_id() const { return next_id_; }
  void skip_ids_below(std::uint64_t id) { next_id_ = std::max(next_id_, id); }

  /// The state has been judged good.
  void reach(std::int64_t step, std::optional<double> time) {
    step_ = step;
    time_ = time;
    phase_ = Phase::running;
  }
  /// The state is that of this snapshot, which has just been taken or restored. A run begins at a
  /// head with id 0.
  void set_head(const SnapshotInfo& head) {
    run_ = head.run;
    head_id_ = head.id;
    skip_ids_below(head.id + 1);
    reach(head.step, head.time);
  }
  void stall() {
    if (phase_ == Phase::running) phase_ = Phase::stalled;
  }
  void go_on() {
    if (phase_ == Phase::stalled) phase_ = Phase::running;
  }
  /// A restart has replaced the state.
  void end_run() { phase_ = Phase::unbegun; }
  void close() { phase_ = Phase::closed; }

 private:
  Phase phase_ = Phase::unbegun;
  std::uint64_t run_ = 0;
  std::uint64_t next_id_ = 1;
  std::uint64_t head_id_ = 0;
  std::int64_t step_ = 0;
  std::optional<double> time_;
};

}  // namespace belay::detail
