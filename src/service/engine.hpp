#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/log.hpp"
#include "belay/service.hpp"
#include "io/file_system.hpp"

#include "comm/ballot.hpp"
#include "memory/state_change.hpp"
#include "restore/open_checkpoint.hpp"
#include "service/judge.hpp"
#include "service/leftovers.hpp"
#include "service/lower_levels.hpp"
#include "service/observing/meter.hpp"
#include "service/pacing/schedule.hpp"
#include "service/pacing/stop_triggers.hpp"
#include "service/pacing/tuner.hpp"
#include "service/retry_policy.hpp"
#include "service/rings.hpp"

namespace belay::detail {

/// What tests replace.
struct Platform {
  std::shared_ptr<FileSystem> files{};
  std::function<double()> seconds{};
  /// When the process began, by that clock.
  double launched_at = 0;
};

/// The inside of a Service. All ranks' engines go through the same states.
class Engine {
 public:
  /// Collective.
  static Service make_service(MPI_Comm comm, Registry& state, Options options, Platform platform);
  static Engine& of(const Service& service) { return service.engine(); }
  Engine(Comm comm, std::shared_ptr<EntryTable> table, Options options, Platform platform,
         std::uint64_t memory_budget);

  /// Runs a collective call, unless the service is closed or the caller is one of its callbacks.
  template <class Member, class... Args>
  decltype(auto) enter(Member call, const Args&... args) {
    require_idle();
    const Inside inside(inside_);
    meter_.begin_call();
    return (this->*call)(args...);
  }

  // engine.cpp

  void wait();
  void close(bool run_completed);

  // engine_verdict.cpp
  std::optional<Fault> check(const CheckResult& own_check);

  // engine_saving.cpp
  std::optional<Fall> finish_step(const CheckResult& own_check);
  SnapshotInfo snapshot(const SnapshotRequest& request);
  void begin_snapshot(const SnapshotRequest& request);
  void add_to_snapshot(std::string_view name);
  SnapshotInfo commit_snapshot();

  // engine_beginning.cpp
  void start(std::int64_t step);
  std::optional<SnapshotCopy> try_resume(const Restorer& restorer);
  SnapshotCopy restart(const std::filesystem::path& path, const Restorer& restorer);

  // engine_recovery.cpp
  SnapshotCopy rollback(std::optional<std::uint64_t> id);

  // engine_groups.cpp
  std::optional<Fault> try_group(std::string_view group, const CheckResult& own_check, bool saves);
  void rollback_group(std::string_view group);

  // engine_replay.cpp
  std::optional<Fault> check_replay(const std::function<void()>& step,
                                    const std::function<void()>& rebuild);

  // engine_pacing.cpp
  JobStatistics job_statistics();
  void clear_stop();

  [[nodiscard]] std::optional<StopReason> stop_reason() const { return stop_reason_; }
  [[nodiscard]] Interval interval(Level level) const { return schedule_.in_force(level); }
  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] Judge& judge() { return judge_; }
  [[nodiscard]] Rings& rings() { return rings_; }
  [[nodiscard]] EntryTable& table() const { return *table_; }
  [[nodiscard]] Registry& registry() const;
  [[nodiscard]] std::int64_t step() const { return step_; }
  [[nodiscard]] std::optional<SnapshotInfo> last_saved(Level level);
  [[nodiscard]] const Statistics& statistics() const { return statistics_; }
  [[nodiscard]] const Options& options() const { return options_; }

 private:
  struct Inside {
    explicit Inside(bool& is_inside) : flag(&is_inside) { *flag = true; }
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;
    ~Inside() { *flag = false; }
    bool* flag;
  };

  /// A state that is up for judgement.
  struct Trial {
    Call call = Call::check;
    std::int64_t step = 0;
    std::uint64_t arguments = 0;
    /// Null runs only the arrays' checks: right after a restore, the application has not yet
    /// rebuilt what its own checks may look at.
    const CheckResult* own_check = nullptr;
    bool captures = false;
    std::string_view group{};  ///< If set, only the names that begin with it are looked at.
    /// What was taken and found beforehand.
    SnapshotPtr draft{};
    std::optional<Error> error{};
    std::optional<Fault> fault{};
    bool overflowed = false;
  };

  struct Verdict {
    std::optional<Fault> fault;
    std::optional<double> time;
    SnapshotPtr draft;  ///< If the trial captured, and the state is good.
    LevelSet overdue;
    bool overflowed = false;
    std::int64_t device_depth = 0;
    Urge urge = Urge::none;  ///< Anything else asks for a durable save to disk.
  };

  /// A snapshot between begin_snapshot and commit_snapshot.
  struct Unfinished {
    SnapshotRequest request;
    Trial trial;
    std::set<std::string, std::less<>> added;
  };

  /// What one rollback has learnt while looking for a good snapshot.
  struct Search {
    std::optional<std::vector<Source>> sources;
    std::optional<Error> damage;
  };

  /// The checkpoint from which this launch began.
  struct Launch {
    std::uint64_t id = 0;
    /// Nothing if the state was not exactly the checkpoint's.
    std::optional<std::uint64_t> schema{};
    Wishes wishes{};
  };

  // engine.cpp
  void open_stores();
  void require_idle() const;
  void require_state(bool valid) const;
  [[nodiscard]] double now() const { return platform_.seconds(); }
  Tally agree(Vote vote);
  /// Opens a call that does not judge the state. `prepare` is local.
  void agree_on_call(Call call, std::uint64_t arguments, const std::function<void()>& prepare);
  void finish_spill();
  void shut_down(bool run_completed);

  // engine_verdict.cpp
  Verdict try_state(Trial trial);
  Verdict try_once(Trial trial);
  void capture(Trial& trial, std::span<Entry* const> entries);
  void examine(Trial& trial, Vote& vote, std::optional<double>& time);
  [[noreturn]] void throw_schema_difference(const Trial& trial);

  // engine_saving.cpp
  [[nodiscard]] Trial trial_for(Call call, const SnapshotRequest& request) const;
  SnapshotInfo save_on_request(Trial trial, const SnapshotRequest& request);
  [[nodiscard]] LevelSet with_ring(LevelSet levels) const;
  [[nodiscard]] LevelSet in_use(LevelSet levels) const;
  [[nodiscard]] LevelSet to_save(LevelSet due);
  [[nodiscard]] SnapshotInfo next_info(std::optional<double> time);
  void label(Snapshot& snapshot, const SnapshotInfo& info) const;
  void accept(Verdict& verdict, const SnapshotInfo& info, LevelSet levels, double since);
  void save_to_host(const SnapshotPtr& snapshot, bool is_diverted);
  void count_save(Level level, const Snapshot& snapshot, double since);

  // engine_beginning.cpp
  void begin_run();
  void pass_earlier_ids();
  Checkpoint restore_through(const Source& source, const Restorer& restorer, Leftovers& leftovers);
  SnapshotCopy begin_from(std::span<const Source> sources, const Restorer& restorer, bool is_named);
  void end_former_run();
  Verdict judge_restored_state(bool captures);
  void take_up(const OpenCheckpoint& checkpoint, Verdict verdict, double since);

  // engine_recovery.cpp
  Fall recover(std::int64_t failed_step, const Verdict& verdict);
  std::optional<SnapshotCopy> go_back(std::uint64_t lowest_id, std::uint64_t highest_id,
                                      Search& search);
  std::optional<Source> take_source(std::uint64_t lowest_id, std::uint64_t highest_id,
                                    Search& search);
  SnapshotPtr unpack(const SnapshotPtr& snapshot);
  SnapshotCopy restore_from_ring(Rings::Held held);
  SnapshotCopy restore_from_store(const Source& source);
  void commit_rollback(StateChange& change, const SnapshotInfo& info);
  /// Throws if the state is bad.
  Verdict capture_restored_state();
  void note_damage(std::string_view what, const Error& error);
  [[noreturn]] void give_up(ErrorCode code, const std::string& cause, std::int64_t failed_step,
                            const Verdict& verdict);
  void leave_post_mortem(std::int64_t failed_step, std::optional<double> time);

  // engine_pacing.cpp
  void open_observers();
  void vote_on_timing(Vote& vote);
  void follow_timing(const Tally& tally, Verdict& verdict);
  [[nodiscard]] LevelSet due_at(std::int64_t step);
  [[nodiscard]] SaveForecast forecast_stop() const;
  Fall take_fall(std::int64_t failed_step, const Verdict& verdict);
  void save_restored_state();
  void answer_urge(Urge urge);

  Comm comm_;
  Registry* registry_ = nullptr;
  std::shared_ptr<EntryTable> table_;
  Options options_;
  Platform platform_;
  Log log_;
  Pass pass_;

  Judge judge_;
  Schedule schedule_;
  RetryPolicy retries_;
  Rings rings_;
  Statistics statistics_;
  Trace trace_;
  Meter meter_{statistics_, trace_, platform_.seconds};
  LowerLevels levels_{comm_, meter_};
  Tuner tuner_{options_, meter_, log_};
  StopTriggers stop_triggers_;
  std::optional<StopReason> stop_reason_;
  std::optional<Unfinished> unfinished_;
  std::vector<const ArrayExtent*> layout_workspace_;

  std::uint64_t run_ = 0;  // 0 until the run has begun.
  std::uint64_t next_id_ = 1;
  std::uint64_t head_id_ = 0;
  std::uint64_t changes_begun_ = 0;  // Tells an error in verifying a copy from one in applying it.
  std::int64_t step_ = 0;
  std::optional<double> time_;
  Launch launch_;
  std::optional<std::uint64_t> gave_up_at_;  // The head when a fall last ended in an error.
  bool spill_postponed_ = false;
  bool inside_ = false;
  bool closed_ = false;
};

/// Whether a restore should go on to an older copy after this error.
bool is_damage(const Error& error);

}  // namespace belay::detail
