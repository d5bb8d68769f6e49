#include "service/engine.hpp"

#include <chrono>

#include "base/option_table.hpp"
#include "belay/configure.hpp"
#include "disk/folder/disk_store.hpp"
#include "io/node_memory.hpp"
#include "node/node_store.hpp"
#include "service/pacing/deadline.hpp"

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
      rings_(options_, memory_budget, *table_, retries_) {}

void Engine::open_stores() {
  const NodeOptions& node = options_.node;
  if (node.every != never || !node.directory.empty()) {
    levels_.add(make_node_store(comm_, options_, log_, *platform_.files), node.background);
  }
  const DiskOptions& disk = options_.disk;
  if (!disk.directory.empty()) {
    levels_.add(std::make_unique<DiskStore>(comm_, disk, log_, *platform_.files),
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
    tally.settle();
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

void Engine::wait() {
  agree_on_call(Call::wait, 0, [] {});
  finish_spill();
  levels_.drain();
  trace_.flush();
  levels_.throw_deferred();
}

void Engine::close(bool run_completed) {
  agree_on_call(Call::close, run_completed, [] {});
  // Codes also close on their way out after an error, and that is no completion.
  const bool is_in_trouble = run_ == 0 || table_->invalid || gave_up_at_ == head_id_;
  // A restore on another communicator may have left only some ranks invalid.
  shut_down(run_completed && !comm_.any(is_in_trouble || stop_reason_));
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
