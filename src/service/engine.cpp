#include "service/engine.hpp"

#include <chrono>
#include <cmath>

#include "base/option_table.hpp"
#include "belay/configure.hpp"
#include "disk/disk_store.hpp"
#include "node/node_store.hpp"
#include "service/deadline.hpp"
#include "service/node_memory.hpp"

namespace belay::detail {
namespace {

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Service Engine::make_service(MPI_Comm comm, Registry& state, Options options, Platform platform) {
  if (!platform.files) platform.files = make_posix_file_system();
  if (!platform.seconds) {
    platform.seconds = steady_seconds;
    platform.launched_at = steady_seconds() - process_age();
  }
  Comm own = Comm(comm).duplicate();
  std::unique_ptr<Engine> engine;
  try {
    if (own.any(options.read_environment)) options = configure(own.handle(), std::move(options));
    require_same_options(own, options);
    own.agree([&] { validate_options(options); });
    const std::uint64_t budget = budget_of_rank(own, options.memory);
    own.agree([&] {
      engine =
          std::make_unique<Engine>(own, Access::table(state), options, std::move(platform), budget);
    });
    engine->registry_ = &state;
    engine->open_stores();
    engine->open_observers();
  } catch (const Error&) {
    if (engine) engine->levels_.close(false);
    own.free();  // All ranks have come here together.
    throw;
  }
  return Service(std::move(engine));
}

Engine::Engine(Comm comm, std::shared_ptr<EntryTable> table, Options options, Platform platform,
               std::uint64_t memory_budget)
    : comm_(comm),
      table_(std::move(table)),
      options_(std::move(options)),
      platform_(std::move(platform)),
      log_(options_.logger, comm_.rank()),
      pass_(options_.memory.threads),
      schedule_(options_),
      retries_(options_.recovery),
      rings_(options_, memory_budget, table_->spaces(), retries_) {}

void Engine::open_stores() {
  const NodeOptions& node = options_.node;
  if (node.every != never || !node.directory.empty()) {
    levels_.add(make_node_store(comm_, options_, log_, *platform_.files), node.background);
  }
  const DiskOptions& disk = options_.disk;
  if (!disk.directory.empty()) {
    levels_.add(make_disk_store(comm_, disk, log_, *platform_.files),
                disk.background && disk.format == FileFormat::mpiio);
  }
}

void Engine::require_idle() const {
  if (closed_) fail(ErrorCode::invalid_call, "the service has been closed");
  if (inside_) fail(ErrorCode::invalid_call, "a callback cannot make a collective call");
}

void Engine::require_state(bool valid) const {
  if (table_->is_closed()) fail(ErrorCode::invalid_call, "the registry has been destroyed");
  if (valid && table_->invalid) {
    fail(ErrorCode::state_invalid,
         "a restore stopped half-way, so the state is invalid until another succeeds");
  }
}

Registry& Engine::registry() const {
  require_state(false);
  return *registry_;
}

std::optional<SnapshotInfo> Engine::last_saved(Level level) {
  if (level > Level::memory) return levels_.last_saved(level);
  const SnapshotPtr newest = rings_.at(level).newest();
  return newest ? std::optional(newest->info()) : std::nullopt;
}

Tally Engine::agree(Vote vote) {
  vote.working = levels_.working();
  vote.working[Level::memory] = rings_.is_copying();
  vote.trace_is_due = trace_.is_due(now());
  vote.evicted_id = rings_.evicted_id();
  const Tally tally = count_votes(comm_, vote);
  rings_.evict_up_to(tally.evicted_id);
  try {
    tally.settle(comm_, vote);
  } catch (const Error&) {
    // The ranks that are closing will not come back, so the others could only hang from here on.
    if (tally.call.max == static_cast<std::int64_t>(Call::close)) shut_down(false);
    throw;
  }
  if (!tally.working[Level::memory]) finish_spill();
  levels_.advance(tally.working);
  if (tally.trace_is_due) trace_.flush();
  return tally;
}

void Engine::finish_spill() {
  if (rings_.spilling_id() == 0) return;
  const std::optional<Error> error = rings_.finish_spill(comm_);
  meter_.ended_spill(error);
  levels_.defer(error);
}

void Engine::agree_on_call(Call call, std::uint64_t arguments,
                           const std::function<void()>& prepare) {
  agree({.call = call, .step = step_, .arguments = arguments, .error = attempt(prepare)});
}

void Engine::capture(Trial& trial, std::span<Entry* const> entries) {
  if (!trial.draft) trial.draft = rings_.blank();
  rings_.prepare_capture();
  const Captured captured = capture_entries(
      pass_, entries, {rings_.budget(), options_.memory.checksums, rings_.device_room()},
      *trial.draft);
  if (captured.bad && !trial.fault) trial.fault = fault_from(*captured.bad);
  trial.overflowed = trial.overflowed || captured.overflowed;
}

void Engine::examine(Trial& trial, Vote& vote, std::optional<double>& time) {
  require_state(true);
  std::span<Entry* const> entries = table_->restart_entries(trial.group);
  std::vector<Entry*> not_yet_added;
  if (trial.call == Call::commit_snapshot) {
    for (Entry* entry : entries) {
      if (!unfinished_->added.contains(entry->spec->name)) not_yet_added.push_back(entry);
    }
    entries = not_yet_added;
  }
  if (trial.captures) {
    capture(trial, entries);
    vote.overflowed = trial.overflowed;
    vote.device_depth = rings_.affordable_depth(*trial.draft);
  } else if (const auto bad = check_entries(pass_, entries)) {
    trial.fault = fault_from(*bad);
  }

  vote.schema = judge_.fingerprint();
  if (trial.captures) {
    if (trial.call == Call::commit_snapshot) trial.draft->sort_by_name();
    const Manifest& manifest = trial.draft->manifest();
    for (const auto& array : manifest.arrays) vote.schema = mix_spec(vote.schema, *array.spec);
    // A bad step may have stopped half-way through a regrid, and is dropped anyway.
    if (!trial.fault && (!trial.own_check || trial.own_check->passed)) {
      require_whole_layouts(manifest, layout_workspace_);
      require_same_keys(*trial.draft);
      if (trial.group.empty()) rings_.admit(*trial.draft);
    }
    vote.replicas = replica_hash(*trial.draft);
  } else {
    for (const Entry* entry : entries) vote.schema = mix_spec(vote.schema, *entry->spec);
  }

  if (!trial.group.empty()) return;
  time = judge_.read_time(*table_);
  vote.time = time && std::isfinite(*time) ? *time : HUGE_VAL;
  if (time && !std::isfinite(*time) && !trial.fault) trial.fault = judge_.bad_time_fault();
  if (trial.own_check != nullptr && !trial.fault) trial.fault = judge_.inspect(*trial.own_check);
}

// The budget may be short only because a save still holds an old snapshot.
Engine::Verdict Engine::try_state(Trial trial) {
  if (rings_.budget().is_limited() && trial.captures && !trial.draft && levels_.is_busy()) {
    try {
      return try_once(trial);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::limit_exceeded) throw;
    }
    levels_.drain();
  }
  return try_once(std::move(trial));
}

Engine::Verdict Engine::try_once(Trial trial) {
  Vote vote{.call = trial.call, .step = trial.step, .arguments = trial.arguments};
  Verdict verdict;
  const double since = now();
  vote.error = trial.error ? trial.error : attempt([&] { examine(trial, vote, verdict.time); });
  if (!vote.error && !trial.fault && trial.group.empty()) meter_.examined(trial.captures, since);
  vote.has_fault = trial.fault.has_value();
  vote.overdue = in_use(schedule_.overdue(now()));
  vote_on_timing(vote);
  const Tally tally = agree(std::move(vote));

  if (verdict.time) verdict.time = std::isfinite(tally.time) ? tally.time : time_;
  verdict.overdue = tally.overdue;
  verdict.overflowed = tally.overflowed;
  verdict.device_depth = tally.device_depth;
  follow_timing(tally, verdict);
  if (tally.fault_rank) {
    // Comes before the schema: a rollback also mends ranks that a bad step has set apart.
    verdict.fault = share_fault(comm_, *tally.fault_rank, trial.fault);
  } else if (!tally.schema.agreed()) {
    throw_schema_difference(trial);
  } else if (!tally.replicas.agreed()) {
    const auto mine = differing_replica(comm_, *trial.draft);
    verdict.fault = share_fault(comm_, comm_.first_rank(mine.has_value()).value(), mine);
  } else if (trial.own_check != nullptr) {
    verdict.fault = judge_.weigh_sums(comm_);
  }
  ++statistics_.verdicts;
  if (verdict.fault) {
    rings_.recycle(std::move(trial.draft));
  } else {
    verdict.draft = std::move(trial.draft);
  }
  return verdict;
}

void Engine::throw_schema_difference(const Trial& trial) {
  std::vector<Registered> items;
  const auto add = [&](const ArraySpec& spec) {
    items.push_back({spec.name, spec.signature() + (spec.has(on_device) ? ", on the device" : "")});
  };
  if (trial.draft) {
    for (const ArrayExtent& array : trial.draft->manifest().arrays) add(*array.spec);
  } else {
    for (const Entry* entry : table_->restart_entries(trial.group)) add(*entry->spec);
  }
  judge_.describe(items);
  throw_first_difference(comm_, std::move(items));
}

std::optional<Fault> Engine::check(const CheckResult& own_check) {
  const double since = now();
  Verdict verdict = try_state({.call = Call::check, .step = step_, .own_check = &own_check});
  meter_.checked(since);
  if (!verdict.fault) levels_.throw_deferred();
  return std::move(verdict.fault);
}

void Engine::wait() {
  agree_on_call(Call::wait, 0, [] {});
  finish_spill();
  levels_.drain();
  trace_.flush();
  levels_.throw_deferred();
}

void Engine::close(bool run_completed) {
  agree_on_call(Call::close, run_completed, [] {});
  // Codes also close on their way out after giving up, and that is no completion.
  shut_down(run_completed && gave_up_at_ != head_id_ && !stop_reason_);
  levels_.throw_deferred();
}

void Engine::shut_down(bool run_completed) {
  closed_ = true;
  levels_.close(run_completed);
  trace_.flush();
  tuner_.close();
  stop_triggers_.close();
  unfinished_.reset();
  rings_.drop_after(0);
  table_->spaces().trim();
  comm_.free();
}

}  // namespace belay::detail
