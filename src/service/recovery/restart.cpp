#include "service/recovery/restart.hpp"

#include "base/float_env.hpp"
#include "disk/shared_reader.hpp"

namespace belay::detail {

Search Restart::begin_search() {
  const DiskOptions& disk = job_.options.disk;
  std::error_code ignored;
  const bool is_own_folder = request_.path != nullptr &&
                             job_.comm.any(job_.comm.rank() == 0 && levels_.disk() != nullptr &&
                                           equivalent(*request_.path, disk.directory, ignored));
  const std::size_t own_levels = request_.path == nullptr ? levels_.stored().size()
                                 : is_own_folder          ? 1
                                                          : 0;
  saver_.drain();
  Search search(job_, levels_, saver_, levels_.all().last(own_levels));
  search.is_for_any_run = true;
  if (request_.path != nullptr && !is_own_folder) {
    search.add_files_from_elsewhere(
        find_checkpoints(job_.comm, *request_.path, *job_.platform.files, disk.read_retries));
  }
  return search;
}

std::optional<SnapshotCopy> Restart::run() {
  Search search = begin_search();
  while (const auto source = search.take()) {
    if (skips_after_crashes(source->candidate, search.has_more())) continue;
    const bool is_named = request_.path != nullptr && source->candidate.path == *request_.path;
    if (const auto problem = try_source(*source, is_named)) {
      if (is_named) throw Error(*problem);
      search.skip(*source, *problem);
      continue;
    }
    if (source->level() == Level::node && search.has_found_none_on(Level::disk))
      warn_of_missing_checkpoints(*source);
    return restored_;
  }
  if (const std::optional<Error>& first = search.first_problem()) {
    fail(is_damage(*first) ? ErrorCode::damaged : first->code(), site_of(*first),
         "{}; and no older checkpoint is {}", first->cause(),
         search.has_found_only_damage() ? "sound" : "good");
  }
  if (request_.path != nullptr) {
    fail(ErrorCode::nothing_to_restore, {.path = *request_.path},
         "there is no checkpoint in this folder");
  }
  // A job may have died between abandoning its last checkpoint and writing the next.
  const std::filesystem::path aside = job_.options.disk.directory / superseded_name;
  std::error_code ignored;
  if (job_.comm.rank() == 0 && levels_.disk() != nullptr && exists(aside, ignored)) {
    job_.log.warning("there is no checkpoint to resume from, but {} holds abandoned ones",
                     aside.native());
  }
  return std::nullopt;
}

bool Restart::skips_after_crashes(const Candidate& candidate, bool has_older) const {
  constexpr int crashes_that_count = 2;
  if (candidate.crashed_restores < crashes_that_count) return false;
  const bool skips = has_older && job_.options.disk.skip_after_crashes;
  job_.log.warning(
      "{} launches died while restoring {}; {}", candidate.crashed_restores,
      candidate.path.native(),
      skips ? "taking the one before"
            : "trying it again (disk.skip_after_crashes takes the one before, if there is one)");
  return skips;
}

void Restart::warn_of_missing_checkpoints(const Source& source) const {
  const DiskOptions& disk = job_.options.disk;
  if (!levels_.disk()->was_missing() && disk.every == never) return;
  const std::filesystem::path run = source.candidate.path.parent_path();
  job_.log.warning(
      "resuming step {} from node copies, although {} held no checkpoint. If you removed it to "
      "start afresh, end this job, remove it again and run this on each node: belay clean '{}' "
      "--run {}",
      restored_.step, disk.directory.native(), run.parent_path().parent_path().native(),
      run.filename().native());
}

std::optional<Error> Restart::try_source(const Source& source, bool is_named) {
  const double since = job_.now();
  const Candidate& candidate = source.candidate;
  std::optional<Checkpoint> checkpoint;
  auto unopened = job_.comm.attempt([&] {
    if (candidate.problem) throw Error(*candidate.problem);
    auto reader = source.holder != nullptr
                      ? std::get<1>(source.holder->open(candidate))
                      : open_checkpoint(job_.comm, candidate.path, *job_.platform.files,
                                        job_.options.disk.read_retries);
    if (reader->contents().failed) {
      fail(ErrorCode::invalid_argument, {.path = candidate.path},
           "it holds a failed state, kept for a post-mortem; a run cannot go on from it");
    }
    checkpoint = OpenCheckpoint::wrap(std::make_unique<OpenCheckpoint>(
        job_.comm, std::move(reader), source.level(), candidate.path));
  });
  // Node copies may be of another rank count, or lack the room for a repair. But going on from
  // before a copy that is too new would throw its work away.
  if (unopened &&
      (unopened->code() == ErrorCode::schema_mismatch || unopened->code() == ErrorCode::no_space))
    return unopened;
  if (auto problem = unopened ? unopened : restore(source, *checkpoint)) {
    if (!is_damage(*problem)) throw Error(*problem);
    return problem;
  }

  const OpenCheckpoint& open = OpenCheckpoint::of(*checkpoint);
  job_.meter.restored(source.level(), open.contents().info.step, since);
  job_.table->invalid = false;
  ++job_.table->restores;
  recovery_.end_run();
  // The former state's buffers may be of the wrong size to be used again.
  job_.table->spaces().trim();
  Trial trial;
  trial.vote.call = Call::restart;
  trial.captures = pacer_.regular().any();
  trial.borrows = levels_.work_in_place();
  examiner_.examine(trial);
  pacer_.add_to(trial.vote);
  const Tally tally = levels_.poll(trial.vote);
  tally.settle();
  Verdict verdict = examiner_.decide(trial, tally);
  ++job_.statistics.verdicts;

  auto problem =
      job_.comm.attempt([&] { job_.comm.agree([&] { require_stale_names_replaced(open); }); });
  if (problem && problem->code() != ErrorCode::check_failed) throw Error(*problem);
  if (!problem && !verdict.fault) {
    take_up(source, open, std::move(verdict));
    return std::nullopt;
  }
  if (!problem) {
    problem.emplace(ErrorCode::check_failed, "the restored state is bad: " + verdict.fault->reason,
                    ErrorSite{.path = open.path()});
    // No older copy can mend what was not restored.
    if (is_named || !open.has_restored(verdict.fault->array)) throw Error(*problem);
  }
  note_stale_names(open);
  return problem;
}

std::optional<Error> Restart::restore(const Source& source, Checkpoint& checkpoint) {
  Store* const store =
      source.holder != nullptr ? &static_cast<StoredLevel*>(source.holder)->store() : nullptr;
  if (store != nullptr) store->begin_restore(source.candidate);
  if (request_.is_own_restorer) OpenCheckpoint::of(checkpoint).watch_for_changes();
  if (levels_.work_in_place()) OpenCheckpoint::of(checkpoint).read_in_place();
  const auto error = job_.comm.attempt([&] { call_application(request_.restorer, checkpoint); });
  const OpenCheckpoint& open = OpenCheckpoint::of(checkpoint);
  // Earlier stages may have gone through, and the state is whole only once it has been judged.
  if (open.has_restored()) job_.table->invalid = true;
  if (error) note_stale_names(open);
  // Its section ends with an agreement, which what follows needs.
  const auto unmarked = job_.comm.attempt([&] {
    if (store != nullptr) store->end_restore(source.candidate);
  });
  return error ? error : unmarked;
}

void Restart::note_stale_names(const OpenCheckpoint& checkpoint) {
  for (const auto& [name, entry] : job_.table->entries()) {
    if (checkpoint.has_touched(name)) stale_names_.emplace(name);
  }
}

void Restart::require_stale_names_replaced(const OpenCheckpoint& checkpoint) const {
  for (const std::string& name : stale_names_) {
    if (!job_.table->find(name) || checkpoint.has_restored(name)) continue;
    fail(ErrorCode::check_failed, {.array = name, .path = checkpoint.path()},
         "it was not restored from here, and still holds the values of a newer copy");
  }
}

// Opening a copy rebuilds what lost nodes held of it, so that it can bear the next loss.
void Restart::repair_other_node_stores(const Source& source, const SnapshotInfo& head) {
  for (StoredLevel& level : levels_.stored()) {
    if (level.level() != Level::node || &level == source.holder) continue;
    std::ignore = job_.comm.attempt([&] {
      const std::vector<Candidate> copies = level.candidates();
      const auto newest = std::ranges::find_if(
          copies, [&](const Candidate& copy) { return leads_to(copy.info, head); });
      if (newest != copies.end()) level.open(*newest);
    });
  }
}

void Restart::take_up(const Source& source, const OpenCheckpoint& checkpoint, Verdict verdict) {
  const Contents& contents = checkpoint.contents();
  const SnapshotPtr& snapshot = verdict.capture.snapshot;
  // A file that no Service wrote belongs to no run, so a new one begins from it.
  const bool is_foreign = contents.info.run == 0;
  const bool has_same_arrays = !job_.comm.any(!checkpoint.is_restored_exactly(*job_.table)) &&
                               !is_foreign &&
                               contents.schema_version == job_.options.schema_version;
  // A Restorer that cuts the state anew may also have made a new map of who owns what.
  const bool is_recut = contents.ranks != job_.comm.size() || !checkpoint.cut().empty();
  const bool was_changed = is_recut && job_.comm.any(checkpoint.has_been_changed(*job_.table));
  const std::uint64_t id = is_foreign ? 0 : contents.info.id;
  Origin origin{id,
                has_same_arrays ? std::optional(checkpoint.schema()) : std::nullopt,
                checkpoint.cut(),
                contents.ranks,
                request_.is_own_restorer,
                was_changed};
  recovery_.pass_earlier_ids();

  Landing landing{contents.info};
  landing.conserved = std::make_shared<const ConservedValues>(contents.conserved);
  landing.attributes = contents.attributes;
  landing.wanted = pacer_.regular();
  if (!has_same_arrays || was_changed) {
    landing.head = {is_foreign ? recovery_.draw_run() : contents.info.run,
                    std::max(job_.lineage.next_id(), id + 1), id, contents.info.step, verdict.time};
    // It takes the place of the copy, which a rollback could otherwise have used.
    if (has_same_arrays && source.holder != nullptr) landing.wanted[source.level()] = true;
  }
  if (snapshot) {
    examiner_.label(*snapshot, landing.head);
    snapshot->edit_manifest().attributes = contents.attributes;
    snapshot->edit_manifest().conserved = landing.conserved;
  }
  landing.capture = std::move(verdict.capture);
  if (levels_.has_several_node_stores()) repair_other_node_stores(source, landing.head);
  job_.comm.agree_on();
  recovery_.set_origin(std::move(origin));
  if (const auto number = levels_.node_store_number(source.holder))
    levels_.select_node_store(*number);
  saver_.excuse_lack_of_space(
      landing.head.id, has_same_arrays && source.holder != nullptr ? Level::disk : Level::node);
  recovery_.go_on_from(std::move(landing));
  job_.lineage.reach(contents.info.step, verdict.time);
  for (const Level level : all_levels) pacer_.note_save(level);
  restored_ = {contents.info, source.level()};
}

}  // namespace belay::detail
