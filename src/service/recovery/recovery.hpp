#pragma once

#include "restore/open_checkpoint.hpp"
#include "service/examiner.hpp"
#include "service/recovery/retry_policy.hpp"
#include "service/recovery/search.hpp"

namespace belay::detail {

/// A copy that has been verified, and from which the run is to go on.
struct Landing {
  SnapshotInfo head;
  std::shared_ptr<const ConservedValues> conserved{};
  Attributes attributes{};
  /// Nothing if the state has been restored already.
  std::optional<StateChange> change{};
  /// The head as a snapshot, if there is one. Else it is captured when a level needs it.
  Capture capture{};
  LevelSet wanted{};  ///< Levels that should hold the head in any case.
};

/// The checkpoint from which this launch began, as far as going back to it or before it matters.
struct Origin {
  std::uint64_t id = 0;
  /// Nothing if the state did not have exactly the checkpoint's arrays.
  std::optional<std::uint64_t> schema{};
  RequestedCut cut{};
  int ranks = 0;  ///< That wrote it.
  bool has_restorer = false;
  /// By the Restorer, so that reading it again would give another state.
  bool was_changed = false;
};

/// The one way back. Calls are collective, and are sections (see Comm) or parts of one.
class Recovery {
 public:
  Recovery(Job& job, Levels& levels, Saver& saver, Examiner& examiner)
      : job_(job),
        levels_(levels),
        saver_(saver),
        examiner_(examiner),
        retries_(job.options.recovery) {}

  /// Abandons all that earlier runs have left.
  void begin_run(std::int64_t step, std::optional<double> time);
  /// Right after an agreement.
  [[nodiscard]] Fall take_fall(std::int64_t failed_step, Verdict& verdict);
  [[nodiscard]] SnapshotCopy rollback(std::optional<std::uint64_t> id);
  /// Abandons what does not lead to the head, commits the change, and refills the levels.
  void go_on_from(Landing landing);
  /// Right after a rollback: stores the head with the kept arrays as they are now. It keeps its id,
  /// so it stays the snapshot that the retries go back to.
  void save_head_again(const SnapshotInfo& head);

  // Local.
  /// Retries that would go back to the first go back to the second.
  void replace(std::uint64_t id, std::uint64_t by);
  /// The state has been judged good.
  void reach(std::int64_t step, std::optional<double> time);
  [[nodiscard]] bool is_retrying() const { return retries_.in_episode(); }
  /// The state has been replaced.
  void end_run();
  void set_origin(Origin origin) { origin_ = std::move(origin); }
  /// Collective. Ids from the clock, so that what earlier launches left on nodes that come back
  /// later never looks newer than ours.
  void pass_earlier_ids();
  [[nodiscard]] std::uint64_t draw_run() const;

 private:
  [[nodiscard]] std::optional<SnapshotCopy> go_back(Search& search, std::uint64_t lowest_id,
                                                    std::uint64_t highest_id);
  [[nodiscard]] SnapshotCopy go_back_after_fall(std::int64_t failed_step, const Verdict& verdict);
  [[nodiscard]] Landing verify(const Source& source);
  [[nodiscard]] StateChange prepare_with_recut_fields(const Snapshot& snapshot);
  void require_fit(const OpenCheckpoint& checkpoint) const;
  [[nodiscard]] std::vector<StoredLevel*> abandon_after(const SnapshotInfo& head);
  void refill(std::span<StoredLevel* const> emptied, const SnapshotInfo& head,
              const SnapshotPtr& snapshot);
  void capture_head(Landing& landing);
  void pin_base() { levels_.pin(retries_.in_episode() ? retries_.base() : 0); }

  Job& job_;
  Levels& levels_;
  Saver& saver_;
  Examiner& examiner_;
  RetryPolicy retries_;
  Origin origin_;
  Attributes restored_attributes_;
};

}  // namespace belay::detail
