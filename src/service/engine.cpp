#include "service/engine.hpp"

#include <chrono>
#include <exception>

#include "base/option_table.hpp"
#include "belay/configure.hpp"
#include "belay/limits.hpp"
#include "io/node_memory.hpp"
#include "service/observing/job_statistics.hpp"
#include "service/pacing/deadline.hpp"
#include "service/replay.hpp"

namespace belay::detail {
namespace {

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Service Engine::make_service(MPI_Comm comm, Registry& state, Options options, Platform platform) {
  const DefaultFloatEnv float_env;
  Comm own = Comm(comm).duplicate();
  std::unique_ptr<Engine> engine;
  std::shared_ptr<Heartbeat> heartbeat;
  const auto error = own.attempt([&] {
    if (!platform.files) platform.files = make_posix_file_system();
    heartbeat = std::make_shared<Heartbeat>();
    const auto supervisor_age =
        heartbeat->open(own, Log(options.logger, own.rank()), options.is_the_run);
    if (!platform.seconds) {
      platform.seconds = steady_seconds;
      platform.launched_at = steady_seconds() - supervisor_age.value_or(process_age());
    }
    if (own.any(options.read_environment)) options = configure(own.handle(), std::move(options));
    require_same_options(own, options);
    own.agree([&] { validate_options(options); });
    const std::uint64_t budget = budget_of_rank(own, options.memory);
    engine = std::make_unique<Engine>(own, state, std::move(options), std::move(platform), budget,
                                      heartbeat);
    Job& job = engine->job;
    engine->levels.open_stores(job.log, *job.platform.files);
    job.trace.open(job.comm, job.options.trace, *job.platform.files, job.log);
    engine->pacer.open();
  });
  if (!error) {
    engine->job.trace.set_origin(engine->job.now());
    return Service(std::move(engine));
  }
  if (engine) engine->levels.drop_stores();
  if (heartbeat) heartbeat->update([&](Standing& now) { now.error = error; });
  if (heartbeat) heartbeat->leave();
  own.agree_on();  // The next job may follow at once.
  own.free();
  throw Error(*error);
}

Engine::Engine(Comm comm, Registry& state, Options options, Platform platform,
               std::uint64_t memory_budget, std::shared_ptr<Heartbeat> heartbeat)
    : registry(state),
      job{std::move(comm), Access::table(state), std::move(options), std::move(platform),
          std::move(heartbeat)},
      levels(job.comm, job.options, memory_budget, *job.table, [this] { saver.drain(); }) {}

void Engine::require_idle() const {
  if (job.lineage.phase() == Lineage::Phase::closed)
    fail(ErrorCode::invalid_call, "the service has been closed");
  if (is_inside_) fail(ErrorCode::invalid_call, "a callback cannot make a collective call");
}

void Engine::begin_call() {
  is_inside_ = true;
  call_error_.reset();
  job.meter.begin_call();
  job.heartbeat->update([](Standing& now) { now.is_in_call = true; });
}

void Engine::end_call() {
  is_inside_ = false;
  job.heartbeat->update([&](Standing& now) {
    ++now.calls;
    now.is_in_call = false;
    if (!now.is_open) return;
    // Waiting, or asking for statistics, does not make up for a failure.
    if (call_error_ || job.lineage.phase() == Lineage::Phase::running) now.error = call_error_;
    if (job.lineage.has_begun()) now.step = job.lineage.step();
    if (now.first < 0) now.first = now.step;
    const auto stored = [&](Level level) {
      return levels.last_saved(level) ? levels.last_saved(level)->step : -1;
    };
    now.stored = std::max(stored(Level::node), stored(Level::disk));
    if (levels.disk() != nullptr && now.disk.empty()) now.disk = levels.disk()->folder();
    if (const auto* node = static_cast<StoredLevel*>(levels.find(Level::node)))
      now.node = node->store().folder();
    // Other errors leave the application a choice, so they count once it has left.
    const bool is_final = now.error && is_lasting(*now.error) &&
                          (!job.lineage.has_begun() || now.error->code() == ErrorCode::gave_up ||
                           now.error->code() == ErrorCode::nothing_to_restore);
    now.verdict = is_final ? Standing::Verdict::gave_up : Standing::Verdict::none;
    if (!pacer.stop_reason()) return;
    now.stopped_at = stored(Level::disk);
    now.verdict = call_error_ || is_final ? Standing::Verdict::gave_up : Standing::Verdict::stopped;
  });
}

void Engine::require_finished() const {
  if (unfinished_) fail(ErrorCode::invalid_call, "call commit_snapshot first");
}

Tally Engine::open_call(const Vote& vote) {
  Vote with_trace = vote;
  with_trace.trace_is_due = job.trace.is_due(job.now());
  Tally tally = levels.poll(std::move(with_trace));
  if (const auto error = attempt([&] { tally.settle(); })) {
    // The ranks that are closing will not come back, so the others could only hang from here on.
    if (tally.call.max == static_cast<std::int64_t>(Call::close)) {
      shut_down(false);
      if (const auto failure = attempt([&] { saver.throw_failure(); }))
        job.log.warning("{}", failure->what());
    }
    throw Error(*error);
  }
  saver.advance(tally.working);
  if (tally.trace_is_due) job.trace.flush();
  return tally;
}

Engine::Outcome Engine::judge(Trial& trial) {
  examiner.examine(trial);
  pacer.add_to(trial.vote);
  const Tally tally = open_call(trial.vote);
  pacer.follow(tally);
  Outcome outcome{examiner.decide(trial, tally), tally.overdue, tally.stop};
  if (tally.stop != StopRequest::none) outcome.overdue[Level::disk] = true;
  ++job.statistics.verdicts;
  return outcome;
}

void Engine::announce_capture(Vote& vote) {
  if (!job.before_capture) return;
  open_call({.call = Call::before_capture,
             .step = vote.step,
             .error = vote.error ? vote.error : attempt([&] { job.require_valid_state(); })});
  vote.error = attempt([&] { call_application(job.before_capture); });
}

void Engine::announce_fault(const Fault& fault) {
  const auto error = job.comm.vote({}, attempt([&] {
                                     if (job.on_fault) call_application(job.on_fault, fault);
                                   }));
  if (error) job.log.warning("the callback of on_fault failed: {}", error->what());
}

void Engine::start(std::int64_t step) {
  const double since = job.now();
  const CheckResult passed;
  const LevelSet regular = pacer.regular();
  Trial trial{{.call = Call::start, .step = step}, &passed, regular.any()};
  trial.vote.error = attempt([&] {
    if (job.lineage.has_begun() || unfinished_)
      fail(ErrorCode::invalid_call, "the run has already begun");
    if (step < 0 || step > limits::step)
      fail(ErrorCode::invalid_argument, "a run cannot start at step {}", step);
  });
  trial.borrows = levels.work_in_place();
  if (trial.captures) announce_capture(trial.vote);
  Outcome outcome = judge(trial);
  if (outcome.fault) {
    job.comm.together([&] {
      fail(ErrorCode::check_failed, "the initial state is bad: {}", outcome.fault->reason);
    });
  }
  recovery.begin_run(step, outcome.time);
  if (regular.any()) save(std::move(outcome.capture), regular, since);
  saver.throw_failure();
}

std::optional<SnapshotCopy> Engine::restart(const RestartRequest& request) {
  const bool resumes = request.path == nullptr;
  open_call(resumes ? Call::resume : Call::restart,
            resumes ? 0 : mix_text(0, request.path->native()), [&] {
              job.require_registry();
              if (!request.restorer)
                fail(ErrorCode::invalid_argument, "the Restorer is an empty function");
              if (resumes && job.lineage.has_begun())
                fail(ErrorCode::invalid_call, "the run has already begun");
            });
  unfinished_.reset();
  const auto restored = job.comm.together(
      [&] { return Restart(job, levels, saver, examiner, recovery, pacer, request).run(); });
  saver.throw_failure();
  return restored;
}

SnapshotCopy Engine::rollback(std::optional<std::uint64_t> id) {
  open_call(Call::rollback, id.value_or(UINT64_MAX), [&] { job.require_registry(); });
  const SnapshotCopy restored = recovery.rollback(id);
  unfinished_.reset();
  return restored;
}

std::optional<Fault> Engine::check_replay(const std::function<void()>& step,
                                          const std::function<void()>& rebuild) {
  open_call(Call::check_replay, rebuild != nullptr ? 1 : 0, [&] {
    if (!step) fail(ErrorCode::invalid_argument, "the step is an empty function");
    require_finished();
  });
  return job.comm.together([&] { return replay_step(job, step, rebuild); });
}

JobStatistics Engine::job_statistics() {
  open_call(Call::job_statistics, 0, [] {});
  return job.comm.together([&] { return gather_statistics(job.comm, job.statistics); });
}

int Engine::add_node_store(const NodeOptions& options) {
  open_call(Call::node_store, UINT64_MAX, [&] {
    if (job.lineage.has_begun()) fail(ErrorCode::invalid_call, "the run has already begun");
    validate_options({.node = options});
  });
  return job.comm.together([&] {
    require_same_options(job.comm, {.node = options});
    return levels.add_node_store(options, job.log, *job.platform.files);
  });
}

void Engine::select_node_store(int number) {
  open_call(Call::node_store, number, [] {});
  if (SnapshotLevel* former = levels.find(Level::node)) saver.drain(*former);
  levels.select_node_store(number);
}

void Engine::wait() {
  open_call(Call::wait, 0, [] {});
  saver.drain();
  job.trace.flush();
  saver.throw_failure();
}

void Engine::close(bool run_completed) {
  open_call(Call::close, run_completed ? 1 : 0, [] {});
  // Codes also close on their way out after an error, perhaps on only some ranks.
  const bool is_unfinished = job.lineage.phase() != Lineage::Phase::running || job.table->invalid ||
                             pacer.stop_reason() || std::uncaught_exceptions() > 0;
  const bool is_stalled = job.lineage.phase() != Lineage::Phase::running;
  const bool is_complete = run_completed && !job.comm.any(is_unfinished);
  const bool is_unused =
      run_completed && !job.lineage.has_begun() && std::uncaught_exceptions() == 0;
  shut_down(is_complete);
  const auto failure = attempt([&] { saver.throw_failure(); });
  job.heartbeat->update([&](Standing& now) {
    using enum Standing::Verdict;
    now.is_open = false;
    if (failure) now.error = failure;
    if (is_complete) now.verdict = failure ? gave_up : completed;
    // As for an FTI program that ends before its first checkpoint is due.
    if (is_unused && !now.error && now.verdict == none) now.verdict = completed;
    if (now.verdict != none || (now.error && !is_lasting(*now.error))) return;
    now.verdict = run_completed || is_stalled || failure ? gave_up : stopped;
  });
  if (failure) throw Error(*failure);
}

void Engine::shut_down(bool run_completed) {
  job.lineage.close();
  saver.drain();
  // If the last checkpoint has failed, the node copies may be the newest that there is.
  if (levels.disk() != nullptr && levels.stored().back().has_last_save_failed())
    run_completed = false;
  for (const StoredLevel& level : levels.stored()) {
    saver.report(attempt([&] { level.store().close(run_completed && !saver.has_failure()); }));
  }
  job.trace.flush();
  pacer.close();
  unfinished_.reset();
  levels.rings().drop_all();
  job.table->spaces().trim();
  levels.drop_stores();
  job.comm.free();
}

}  // namespace belay::detail
