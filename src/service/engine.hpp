#pragma once

#include "base/float_env.hpp"
#include "belay/service.hpp"
#include "service/recovery/restart.hpp"

namespace belay::detail {

/// The inside of a Service: its parts, and the order in which each collective call uses them. See
/// docs/architecture.md. All ranks' engines go through the same states.
///
/// A call opens with a ballot, which is all that a plain step communicates. So after it, whatever
/// can throw on one rank lies inside a section (see Comm).
class Engine {
 public:
  /// Collective.
  static Service make_service(MPI_Comm comm, Registry& state, Options options, Platform platform);
  static Engine& of(const Service& service) { return service.engine(); }

  Engine(Comm comm, Registry& state, Options options, Platform platform,
         std::uint64_t memory_budget, std::shared_ptr<Heartbeat> heartbeat);

  /// Runs a call, unless the service is closed or the caller is one of its callbacks.
  template <class Member, class... Args>
  decltype(auto) enter(Member call, const Args&... args) {
    require_idle();
    const DefaultFloatEnv float_env;
    begin_call();
    const std::unique_ptr<Engine, decltype([](Engine* self) { self->end_call(); })> ending(this);
    try {
      return (this->*call)(args...);
    } catch (...) {
      job.lineage.stall();
      call_error_ = current_error();
      throw Error(*call_error_);
    }
  }

  // engine.cpp
  void start(std::int64_t step);
  std::optional<SnapshotCopy> restart(const RestartRequest& request);
  SnapshotCopy rollback(std::optional<std::uint64_t> id);
  std::optional<Fault> check_replay(const std::function<void()>& step,
                                    const std::function<void()>& rebuild);
  JobStatistics job_statistics();
  int add_node_store(const NodeOptions& options);
  void select_node_store(int number);
  void wait();
  void close(bool run_completed);

  // steps.cpp
  std::optional<Fall> finish_step(const CheckResult& own_check);
  std::optional<Fault> check(const CheckResult& own_check);
  SnapshotInfo snapshot(const SnapshotRequest& request);
  void begin_snapshot(const SnapshotRequest& request);
  void add_to_snapshot(std::string_view name);
  SnapshotInfo commit_snapshot();
  void cancel_snapshot() { unfinished_.reset(); }
  std::optional<Fault> try_group(std::string_view group, const CheckResult& own_check, bool saves);
  void rollback_group(std::string_view group);
  void drop_group(std::string_view group);

  Registry& registry;
  Job job;
  Levels levels;
  Pacer pacer{job, levels};
  Saver saver{job, levels, pacer};
  Examiner examiner{job, levels, saver};
  Recovery recovery{job, levels, saver, examiner};

 private:
  /// A snapshot that the application has asked for.
  struct Requested {
    SnapshotRequest request;
    Trial trial;
  };
  struct Outcome : Verdict {
    LevelSet overdue{};
    StopRequest stop = StopRequest::none;
  };

  void require_idle() const;
  void begin_call();
  /// Tells the supervisor where the call has left the run.
  void end_call();
  void require_finished() const;
  /// The ballot, and the background work that it allows.
  Tally open_call(const Vote& vote);
  /// For a call that does not judge the state. `prepare` is local.
  template <class Prepare>
  void open_call(Call call, std::uint64_t arguments, Prepare&& prepare) {
    open_call({.call = call,
               .step = job.lineage.step(),
               .arguments = arguments,
               .error = attempt(prepare)});
  }
  Outcome judge(Trial& trial);
  /// Runs the callback of before_capture once all ranks are here. Its error becomes the vote's.
  void announce_capture(Vote& vote);
  void announce_fault(const Fault& fault);
  void shut_down(bool run_completed);

  [[nodiscard]] Requested prepare(Call call, const SnapshotRequest& request);
  SnapshotInfo save_on_request(Requested& requested);
  SnapshotInfo save(Capture capture, LevelSet targets, double since);
  Fall take_fall(std::int64_t failed_step, Outcome& outcome);
  void answer(StopRequest stop);
  [[noreturn]] void refuse_bad_state(std::int64_t step, const Fault& fault) const;

  std::optional<Requested> unfinished_;  // Between begin_snapshot and commit_snapshot.
  bool is_inside_ = false;
  std::optional<Error> call_error_;
};

}  // namespace belay::detail
