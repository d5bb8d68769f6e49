#pragma once

#include <mpi.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "belay/checkpoint.hpp"
#include "belay/exact_sum.hpp"
#include "belay/export.hpp"
#include "belay/options.hpp"
#include "belay/registry.hpp"
#include "belay/statistics.hpp"
#include "belay/verdict.hpp"

namespace belay {

namespace detail {
class Engine;
}

struct SnapshotRequest {
  /// Sets the service's step, for codes that do not call finish_step.
  std::optional<std::int64_t> step{};
  /// The level to save to. The snapshot also goes to the first ring, if that has an interval, and
  /// to each level whose interval has ended. Intervals in steps need `step`.
  Level level = Level::memory;
  Attributes attributes{};
};

enum class StopReason { wall_time, file, signal };

BELAY_API std::string_view to_string(StopReason reason);

/// Restores a checkpoint in stages: looks at it, allocates, and calls Checkpoint::restore as often
/// as it likes. Runs on all ranks, and again for an older checkpoint if this one is damaged or bad.
using Restorer = std::function<void(Checkpoint&)>;

/// Protects the state in a registry: judges each step, saves the good ones and takes back the bad.
///
/// All ranks make the collective calls in the same order, from one thread, and all get the same
/// result or the same belay::Error. A call that throws leaves the state and the snapshots as they
/// were, but for the cases under "Guarantees" in docs/recovery.md. Callbacks must not call the
/// service. Only a Restorer and those of check_replay, on_fault, on_rollback and before_capture
/// may communicate.
class BELAY_API Service {
 public:
  /// Collective. Works on its own duplicate of `comm`.
  Service(MPI_Comm comm, Registry& state, Options options = {});
  Service(Service&&) noexcept;
  Service& operator=(Service&&) noexcept;
  /// Makes no collective call: without close(), unfinished saves are dropped and the duplicate
  /// communicator stays until MPI_Finalize.
  ~Service();

  // What to judge. These calls are local, and all ranks make the same ones.

  /// Adds a check of the application's own, run on every rank at every verdict.
  void add_check(const std::string& name, std::function<CheckResult()> check);
  /// Adds a sum that must keep the value that it has at the next good verdict, or that it had in
  /// the checkpoint. `add_terms` adds this rank's terms.
  void conserve(const std::string& name, std::function<void(ExactSum&)> add_terms,
                Tolerance tolerance = {});
  /// The same for numbers that are registered, which are added in the pass that copies and checks
  /// them. The names must exist now. One that is later removed adds nothing.
  void conserve_sum(const std::string& name, std::vector<SumTerms> terms, Tolerance tolerance = {});
  /// Makes the sum's value at the next good verdict its reference: call it after adding a source.
  void rebase(std::string_view name);
  /// Names the registered double that holds simulated time. Attempts are then counted against
  /// time instead of steps, which change their meaning when the time step is halved.
  void track_time(const std::string& name);
  /// Runs on all ranks when finish_step has found a fault, with the failed state still in place.
  /// What it throws is logged, and the rollback goes on.
  void on_fault(std::function<void(const Fault&)> callback);
  /// Runs on all ranks in each rollback of the whole state and in check_replay: after the arrays
  /// and streams are in place, and before patches and fields are allocated. It can rebuild a mesh.
  void on_rollback(std::function<void()> callback);
  /// Runs on all ranks before the whole state is captured for a snapshot or by check_replay, to
  /// bring registered data up to date. It costs one more allreduce. If it throws, so does the call.
  void before_capture(std::function<void()> callback);

  // Beginning. All are collective, judge the state, and take a first snapshot on each level that
  // has an interval.

  /// Starts a new run from the state as it is.
  void start(std::int64_t step = 0);
  /// Goes on from the newest good copy on any level. If there never was one, it calls start() and
  /// returns nothing. Copies that are all damaged, or fail the arrays' checks, are an error and
  /// never a fresh start.
  std::optional<SnapshotCopy> resume(const RestoreOptions& options = {});
  std::optional<SnapshotCopy> resume(const Restorer& restorer);
  /// As resume(), but if there never was a copy it begins nothing and does not look at the state.
  /// Then build the initial state and call start(), or call restart().
  [[nodiscard]] std::optional<SnapshotCopy> try_resume(const RestoreOptions& options = {});
  [[nodiscard]] std::optional<SnapshotCopy> try_resume(const Restorer& restorer);
  /// Goes on from this file, or from the newest good checkpoint in this folder.
  SnapshotCopy restart(const std::filesystem::path& path, const RestoreOptions& options = {});
  SnapshotCopy restart(const std::filesystem::path& path, const Restorer& restorer);

  /// Collective. Counts a step and judges it. If it is good, saves it on the levels that are due
  /// and returns nothing. If not, rolls back and says so: take views and rebuild ghosts anew.
  /// Throws ErrorCode::gave_up or nothing_to_restore with the failed state still in place.
  [[nodiscard]] std::optional<Fall> finish_step(const CheckResult& own_check = {});

  // For codes with their own retry loop. All are collective, except add_to_snapshot.

  /// Judges the state, and neither saves nor rolls back.
  [[nodiscard]] std::optional<Fault> check(const CheckResult& own_check = {});
  /// Saves the state now, on the level asked for and on those that are due. Throws
  /// ErrorCode::check_failed if it is bad. Arrays may be overwritten as soon as it returns.
  SnapshotInfo snapshot(const SnapshotRequest& request = {});
  /// The same, array by array. add_to_snapshot takes an array or a stream as it is at that moment,
  /// and leaves any error for commit_snapshot, which takes whatever was not added.
  void begin_snapshot(const SnapshotRequest& request = {});
  void add_to_snapshot(std::string_view name);
  SnapshotInfo commit_snapshot();
  /// Goes back to the newest good snapshot, or to the one with this id, and abandons later ones.
  SnapshotCopy rollback();
  SnapshotCopy rollback(std::uint64_t id);

  // For subcycling. A group is the names that begin with `group` and a slash. All are collective,
  // run only the checks of the group's arrays, and leave the step and the other snapshots alone.

  [[nodiscard]] std::optional<Fault> check_group(std::string_view group,
                                                 const CheckResult& own_check = {});
  /// If the group is good, saves it in memory in place of its last copy, and returns nothing. The
  /// copy lasts until the step changes or the whole state is restored.
  [[nodiscard]] std::optional<Fault> snapshot_group(std::string_view group,
                                                    const CheckResult& own_check = {});
  /// Goes back to the group's copy, as often as you like.
  void rollback_group(std::string_view group);
  /// Local. Lets go of the group's copy, if there is one. All ranks call it, or none.
  void drop_group(std::string_view group);

  /// Collective. Looks for state that is not registered: runs `step`, puts all restart data back as
  /// a restart would, runs `rebuild` and `step` again, and returns the first difference between the
  /// two results. The state is then one step on and not yet judged, as after a plain `step`.
  /// `rebuild` makes ghosts and the like anew, and must not move data between ranks.
  [[nodiscard]] std::optional<Fault> check_replay(const std::function<void()>& step,
                                                  const std::function<void()>& rebuild = {});

  /// Collective. The least, mean and greatest of the ranks' statistics().
  [[nodiscard]] JobStatistics job_statistics();

  /// Collective. Returns when every save that was started is durable, or has reached the host.
  void wait();
  /// Collective. Waits, then frees the snapshots and the communicator, even if it throws. The run
  /// is complete, so its node copies go too. They stay if the run has stopped, if its last
  /// checkpoint has failed, or if a call has thrown since the last good step, snapshot or restore.
  /// They also stay if this call throws, or is made while an exception unwinds the stack.
  void close();
  /// Collective. As close(), but leaves the node copies for a later launch to resume from.
  void suspend();

  // Local.

  /// The last step that was judged good or restored.
  [[nodiscard]] std::int64_t step() const;
  /// Why the run should end now; the same on all ranks. Set by the finish_step or snapshot that met
  /// one of Options::stop, and so made step() durable on disk, or threw because it could not.
  [[nodiscard]] std::optional<StopReason> stop_reason() const;
  /// Forgets the stop, for a run that goes on or is complete anyway. All ranks call it, or none.
  void clear_stop();
  /// The interval in force. An automatic one is given in steps, once a step has been timed.
  [[nodiscard]] Interval interval(Level level) const;
  /// The snapshots on the device and in memory, newest first.
  [[nodiscard]] std::vector<SnapshotCopy> snapshots() const;
  /// The attributes of one of snapshots().
  [[nodiscard]] Attributes attributes(std::uint64_t id) const;
  /// The newest snapshot that this level was given or has restored, unless it was abandoned.
  [[nodiscard]] std::optional<SnapshotInfo> last_saved(Level level) const;
  [[nodiscard]] const Statistics& statistics() const;
  [[nodiscard]] const Options& options() const;

 private:
  friend class detail::Engine;
  explicit Service(std::unique_ptr<detail::Engine> engine);
  [[nodiscard]] detail::Engine& engine() const;
  std::unique_ptr<detail::Engine> engine_;
};

}  // namespace belay
