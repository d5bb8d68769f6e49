#include <algorithm>
#include <chrono>
#include <random>

#include "base/text.hpp"
#include "belay/limits.hpp"
#include "disk/folder/names.hpp"
#include "disk/shared_reader.hpp"
#include "service/engine.hpp"

namespace belay::detail {
namespace {

constexpr int crashes_that_count = 2;

std::uint64_t highest_of(const Comm& comm, std::int64_t mine) {
  comm.max({&mine, 1});
  return mine;
}

std::int64_t microseconds_since_epoch() {
  const auto since = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(since).count();
}

// Of 52 bits, which any JSON reader holds exactly.
std::int64_t draw_run_id() {
  std::random_device random;
  return std::uniform_int_distribution<std::int64_t>(1, std::int64_t{1} << 52)(random);
}

std::uint64_t draw_run(const Comm& comm) {
  return highest_of(comm, comm.rank() == 0 ? draw_run_id() : 0);
}

void require_restorer(const Restorer& restorer) {
  if (!restorer) fail(ErrorCode::invalid_argument, "the Restorer is an empty function");
}

Error bad_state(const OpenCheckpoint& checkpoint, const Fault& fault) {
  return {ErrorCode::check_failed,
          "the restored state is bad: " + fault.reason,
          {.path = checkpoint.path()}};
}

bool skips_after_crashes(const Candidate& candidate, bool may_skip, const Log& log) {
  if (candidate.crashed_restores < crashes_that_count) return false;
  log.warning(
      "{} launches died while restoring {}; {}", candidate.crashed_restores,
      candidate.path.string(),
      may_skip ? "taking the one before"
               : "trying it again (disk.skip_after_crashes takes the one before, if there is one)");
  return may_skip;
}

}  // namespace

void Engine::begin_run() {
  const std::uint64_t run = draw_run(comm_);
  levels_.begin_run(run);
  run_ = run;
  head_id_ = 0;
  if (levels_.store(Level::node) != nullptr || levels_.store(Level::disk) != nullptr)
    pass_earlier_ids();
}

// Earlier launches may have left snapshots that we cannot see now, on nodes that come back later.
// With ids from the clock, those never look newer than ours.
void Engine::pass_earlier_ids() {
  next_id_ = std::max({next_id_, head_id_ + 1, highest_of(comm_, microseconds_since_epoch())});
}

void Engine::start(std::int64_t step) {
  const double since = now();
  const CheckResult passed;
  const LevelSet levels = in_use(schedule_.regular());
  Verdict verdict =
      try_state({.call = Call::start,
                 .step = step,
                 .own_check = &passed,
                 .captures = levels.any(),
                 .error = attempt([&] {
                   if (run_ != 0 || unfinished_)
                     fail(ErrorCode::invalid_call, "the run has already begun");
                   if (step < 0 || step > limits::step) {
                     fail(ErrorCode::invalid_argument, "a run cannot start at step {}", step);
                   }
                 })});
  if (verdict.fault) {
    fail(ErrorCode::check_failed, "the initial state is bad: {}", verdict.fault->reason);
  }
  begin_run();
  step_ = step;
  time_ = verdict.time;
  if (verdict.draft) accept(verdict, next_info(time_), levels, since);
  levels_.throw_deferred();
}

std::optional<SnapshotCopy> Engine::try_resume(const Restorer& restorer) {
  agree_on_call(Call::resume, 0, [&] {
    require_state(false);
    require_restorer(restorer);
    if (run_ != 0) fail(ErrorCode::invalid_call, "the run has already begun");
  });
  const std::vector<Source> sources = levels_.sources();
  if (!sources.empty()) return begin_from(sources, restorer, false);
  // A job may have died between abandoning its last checkpoint and writing the next.
  const std::filesystem::path aside = options_.disk.directory / superseded_name;
  std::error_code ignored;
  if (comm_.rank() == 0 && levels_.store(Level::disk) != nullptr &&
      std::filesystem::exists(aside, ignored)) {
    log_.warning("there is no checkpoint to resume from, but {} holds abandoned ones",
                 printable(aside.string()));
  }
  return std::nullopt;
}

SnapshotCopy Engine::restart(const std::filesystem::path& path, const Restorer& restorer) {
  agree_on_call(Call::restart, mix_text(0, path.native()), [&] {
    require_state(false);
    require_restorer(restorer);
  });
  levels_.drain();
  std::error_code ignored;
  Store* store = levels_.store(Level::disk);
  const bool is_own_folder =
      comm_.any(comm_.rank() == 0 && store != nullptr &&
                std::filesystem::equivalent(path, options_.disk.directory, ignored));
  std::vector<Source> sources;
  for (Candidate& candidate : is_own_folder ? store->candidates()
                                            : find_checkpoints(comm_, path, *platform_.files,
                                                               options_.disk.read_retries)) {
    sources.push_back({std::move(candidate), is_own_folder ? store : nullptr});
  }
  if (sources.empty()) {
    fail(ErrorCode::nothing_to_restore, {.path = path}, "there is no checkpoint in this folder");
  }
  return begin_from(sources, restorer, sources.front().candidate.path == path);
}

SnapshotCopy Engine::begin_from(std::span<const Source> sources, const Restorer& restorer,
                                bool is_named) {
  double since = now();
  std::optional<Error> first_problem;
  Leftovers leftovers;
  bool was_any_sound = false;
  for (const Source& source : sources) {
    const bool may_skip = options_.disk.skip_after_crashes && &source != &sources.back();
    if (skips_after_crashes(source.candidate, may_skip, log_)) continue;
    std::optional<Checkpoint> checkpoint;
    auto problem = attempt([&] { checkpoint = restore_through(source, restorer, leftovers); });
    if (problem && (is_named || !is_damage(*problem))) throw Error(*problem);
    if (!problem) {
      was_any_sound = true;
      const OpenCheckpoint& open = OpenCheckpoint::of(*checkpoint);
      meter_.restored(source.level(), open.contents().info.step, since);
      since = now();
      end_former_run();
      Verdict verdict = judge_restored_state(in_use(schedule_.regular()).any());
      problem = attempt([&] { comm_.agree([&] { leftovers.require_replaced(*table_, open); }); });
      if (!problem && !verdict.fault) {
        take_up(open, std::move(verdict), since);
        return {open.contents().info, source.level()};
      }
      if (!problem) {
        problem = bad_state(open, *verdict.fault);
        // No older copy can mend what was not restored.
        if (is_named || !open.has_restored(verdict.fault->array)) throw Error(*problem);
      }
      comm_.agree([&] { leftovers.add(*table_, open); });
    }
    note_damage("a checkpoint", *problem);
    if (!first_problem) first_problem = problem;
  }
  fail(is_damage(*first_problem) ? ErrorCode::damaged : first_problem->code(),
       site_of(*first_problem), "{}; and no older checkpoint is {}", first_problem->cause(),
       was_any_sound ? "good" : "sound");
}

Checkpoint Engine::restore_through(const Source& source, const Restorer& restorer,
                                   Leftovers& leftovers) {
  const Candidate& candidate = source.candidate;
  if (candidate.problem) throw Error(*candidate.problem);
  auto reader = source.store != nullptr ? source.store->open(candidate)
                                        : open_checkpoint(comm_, candidate.path, *platform_.files,
                                                          options_.disk.read_retries);
  if (reader->contents().failed) {
    fail(ErrorCode::invalid_argument, {.path = candidate.path},
         "it holds a failed state, kept for a post-mortem; a run cannot go on from it");
  }
  Checkpoint checkpoint = OpenCheckpoint::wrap(
      std::make_unique<OpenCheckpoint>(comm_, std::move(reader), source.level(), candidate.path));

  if (source.store != nullptr) source.store->begin_restore(candidate);
  const auto error = comm_.attempt([&] { restorer(checkpoint); });
  // Earlier stages may have gone through.
  if (const OpenCheckpoint& open = OpenCheckpoint::of(checkpoint); error && open.has_restored()) {
    table_->invalid = true;
    comm_.agree([&] { leftovers.add(*table_, open); });
  }
  if (source.store != nullptr) source.store->end_restore(candidate);
  if (error) throw Error(*error);
  return checkpoint;
}

void Engine::end_former_run() {
  table_->invalid = false;
  unfinished_.reset();
  rings_.drop_after(0);
  retries_.reset();
  run_ = 0;
  table_->spaces().trim();  // The former state's buffers may be of the wrong size to be used again.
}

Engine::Verdict Engine::judge_restored_state(bool captures) {
  return try_state({.call = Call::restart, .captures = captures});
}

void Engine::take_up(const OpenCheckpoint& checkpoint, Verdict verdict, double since) {
  const Contents& contents = checkpoint.contents();
  // A file that no Service wrote belongs to no run, so a new one begins from it.
  const bool is_foreign = contents.info.run == 0;
  const SnapshotInfo origin = is_foreign ? SnapshotInfo{.run = draw_run(comm_)} : contents.info;
  const bool is_exact = !comm_.any(!checkpoint.is_restored_exactly(*table_)) && !is_foreign &&
                        contents.schema_version == options_.schema_version;
  head_id_ = origin.id;
  step_ = contents.info.step;
  time_ = verdict.time;
  pass_earlier_ids();
  SnapshotInfo head = is_exact ? origin : next_info(time_);
  head.run = origin.run;
  judge_.set_references(std::make_shared<const ConservedValues>(contents.conserved));

  levels_.forget_what_is_held();
  const LevelSet emptied = levels_.abandon_after(head);
  if (emptied.any() && !verdict.draft) verdict = judge_restored_state(true);
  if (verdict.fault) throw bad_state(checkpoint, *verdict.fault);
  if (verdict.draft) {
    verdict.draft->edit_manifest().attributes = contents.attributes;
    label(*verdict.draft, head);
  }
  levels_.refill(emptied, head, verdict.draft);
  run_ = head.run;
  launch_ = {origin.id, is_exact ? std::optional(checkpoint.schema()) : std::nullopt,
             checkpoint.wishes()};

  LevelSet levels = in_use(schedule_.regular());
  for (const Level level : all_levels) {
    schedule_.note_save(level, now(), step_);
    const auto held = levels_.last_saved(level);
    if (emptied[level] || (held && held->id == head.id)) levels[level] = false;
  }
  if (verdict.draft) accept(verdict, head, levels, since);
  levels_.throw_deferred();
}

}  // namespace belay::detail
