#include <algorithm>

#include "disk/folder/disk_store.hpp"
#include "memory/flat_view.hpp"
#include "memory/restore.hpp"
#include "restore/open_checkpoint.hpp"
#include "service/engine.hpp"

namespace belay::detail {

bool is_damage(const Error& error) {
  // Not too_new: that file is sound, and going on from an older one would throw its work away.
  return error.code() == ErrorCode::damaged || error.code() == ErrorCode::unknown_format ||
         error.code() == ErrorCode::io_failed;
}

Fall Engine::recover(std::int64_t failed_step, const Verdict& verdict) {
  const std::string& reason = verdict.fault->reason;
  const RetryPolicy::Point fell_at{failed_step, verdict.time, time_};
  ++statistics_.falls;
  if (retries_.is_exhausted()) {
    give_up(ErrorCode::gave_up,
            fmt::format("gave up at step {} after {} attempts: {}", failed_step,
                        retries_.attempts(), reason),
            failed_step, verdict);
  }
  // Where nothing is as old as the policy would like, the next best will have to do.
  Search search;
  auto restored = go_back(0, retries_.next_highest_id(), search);
  if (!restored && retries_.in_episode()) restored = go_back(0, retries_.base(), search);
  if (!restored && retries_.in_episode()) restored = go_back(0, UINT64_MAX, search);
  if (!restored) {
    give_up(search.damage ? ErrorCode::damaged : ErrorCode::nothing_to_restore,
            fmt::format(
                "step {} failed, and {}: {}", failed_step,
                search.damage ? "every snapshot is damaged" : "there is no snapshot to go back to",
                reason),
            failed_step, verdict);
  }
  retries_.went_back(fell_at, restored->id);
  meter_.lost(restored->level, failed_step - restored->step);
  log_.info("step {} failed: {}. Attempt {} goes back to step {} from {}", failed_step, reason,
            retries_.attempts(), restored->step, to_string(restored->level));
  return {retries_.attempts(), failed_step, *restored, *verdict.fault};
}

SnapshotCopy Engine::rollback(std::optional<std::uint64_t> id) {
  agree_on_call(Call::rollback, id.value_or(UINT64_MAX), [&] { require_state(false); });
  const std::int64_t from_step = step_;
  Search search;
  const auto restored = go_back(id.value_or(0), id.value_or(UINT64_MAX), search);
  if (!restored) {
    const std::string which = id ? fmt::format("snapshot with id {}", *id) : "snapshot";
    if (!search.damage) {
      fail(ErrorCode::nothing_to_restore, "there is no {} to go back to", which);
    }
    const Error& last = *search.damage;
    fail(ErrorCode::damaged, site_of(last), "there is no sound {} to go back to: {}", which,
         last.cause());
  }
  retries_.reset();
  meter_.lost(restored->level, from_step - restored->step);
  return *restored;
}

std::optional<SnapshotCopy> Engine::go_back(std::uint64_t lowest_id, std::uint64_t highest_id,
                                            Search& search) {
  const double since = now();
  while (run_ != 0) {
    const std::uint64_t spilling = rings_.spilling_id();
    if (spilling <= highest_id && spilling > rings_.newest(highest_id).id()) finish_spill();
    Rings::Held held = rings_.newest(highest_id);
    if (held.id() < lowest_id) held = {};
    const auto source = take_source(std::max(held.id() + 1, lowest_id), highest_id, search);
    if (!source && !held.snapshot) break;

    const std::uint64_t changes = changes_begun_;
    try {
      const SnapshotCopy restored = source ? restore_from_store(*source) : restore_from_ring(held);
      meter_.restored(restored.level, restored.step, since);
      return restored;
    } catch (const Error& error) {
      if (!is_damage(error) || changes != changes_begun_) throw;
      search.damage = error;
      if (source) {
        note_damage(fmt::format("a copy on the {} level", to_string(source->level())), error);
      } else {
        note_damage(fmt::format("the {} snapshot of step {}", to_string(held.level),
                                held.snapshot->info().step),
                    error);
        rings_.at(held.level).drop(held.id());
      }
    }
  }
  return std::nullopt;
}

std::optional<Source> Engine::take_source(std::uint64_t lowest_id, std::uint64_t highest_id,
                                          Search& search) {
  // Listing has to wait for saves in flight, which a rollback from memory should not.
  if (levels_.highest_id() < lowest_id || lowest_id > highest_id) {
    return std::nullopt;
  }
  if (!search.sources) search.sources = levels_.sources();
  const auto found = std::ranges::find_if(*search.sources, [&](const Source& source) {
    const SnapshotInfo& info = source.candidate.info;
    return source.candidate.problem ||
           (info.run == run_ && info.id >= lowest_id && info.id <= highest_id);
  });
  if (found == search.sources->end()) return std::nullopt;
  Source source = std::move(*found);
  search.sources->erase(found);
  return source;
}

SnapshotPtr Engine::unpack(const SnapshotPtr& snapshot) {
  return rings_.unpack(comm_, snapshot, [&] { levels_.drain(); });
}

SnapshotCopy Engine::restore_from_ring(Rings::Held held) {
  if (held.level == Level::memory) held.snapshot = unpack(held.snapshot);
  const Snapshot& snapshot = *held.snapshot;
  std::optional<StateChange> change;
  comm_.agree([&] { change = prepare_rollback(pass_, *table_, snapshot); });
  // Levels are refilled before the application's callbacks run, since those may end the job.
  ++changes_begun_;
  levels_.refill(levels_.abandon_after(snapshot.info()), snapshot.info(), held.snapshot);
  commit_rollback(*change, snapshot.info());
  judge_.set_references(snapshot.manifest().conserved);
  return {snapshot.info(), held.level};
}

SnapshotCopy Engine::restore_from_store(const Source& source) {
  const Candidate& candidate = source.candidate;
  if (candidate.problem) {
    const Error& problem = *candidate.problem;
    throw Error(ErrorCode::damaged, problem.cause(), site_of(problem));
  }
  OpenCheckpoint checkpoint(comm_, source.store->open(candidate), source.level(), candidate.path);
  const Contents& contents = checkpoint.contents();
  if (contents.info.id <= launch_.id && launch_.schema != checkpoint.schema()) {
    fail(ErrorCode::unknown_format, {.path = candidate.path},
         "an earlier launch wrote it with other arrays than this one began with");
  }
  // A code that chose its own cut cannot be given an even one.
  if (contents.info.id < launch_.id && !launch_.wishes.empty() && contents.ranks != comm_.size()) {
    fail(ErrorCode::unknown_format, {.path = candidate.path},
         "an earlier launch wrote it on {} ranks, and this one chose its own rows or patches",
         contents.ranks);
  }
  const Wishes none;
  StateChange change =
      checkpoint.prepare_rollback(*table_, contents.info.id == launch_.id ? launch_.wishes : none);
  ++changes_begun_;
  const LevelSet emptied = levels_.abandon_after(contents.info);
  commit_rollback(change, contents.info);
  judge_.set_references(std::make_shared<const ConservedValues>(contents.conserved));

  // The ring gets it too, or else the next attempt will have to read it again.
  const double since = now();
  const LevelSet ring = with_ring({});
  Verdict verdict;
  if (ring.any() || emptied.any()) {
    const auto error = attempt([&] { verdict = capture_restored_state(); });
    if (emptied.any()) levels_.defer(error);
  }
  if (verdict.draft) {
    verdict.draft->edit_manifest().attributes = contents.attributes;
    label(*verdict.draft, contents.info);
  }
  try {
    levels_.refill(emptied, contents.info, verdict.draft);
  } catch (const Error&) {
    table_->invalid = true;  // The run must not go on beside a branch that is not abandoned.
    throw;
  }
  if (verdict.draft) accept(verdict, contents.info, ring, since);
  return {contents.info, source.level()};
}

void Engine::commit_rollback(StateChange& change, const SnapshotInfo& info) {
  rings_.drop_after(info.id);
  unfinished_.reset();
  commit_everywhere(comm_, *table_, change, pass_);
  table_->invalid = false;
  head_id_ = info.id;
  step_ = info.step;
  time_ = info.time;
}

Engine::Verdict Engine::capture_restored_state() {
  Verdict verdict = try_state({.call = Call::rollback, .step = step_, .captures = true});
  if (verdict.fault) {
    fail(ErrorCode::check_failed, "step {} was not saved: {}", step_, verdict.fault->reason);
  }
  return verdict;
}

void Engine::note_damage(std::string_view what, const Error& error) {
  ++statistics_.damaged_snapshots;
  trace_.mark("damaged snapshot", now(), {.step = step_, .note = error.what()});
  log_.warning("skipping {}: {}", what, error.what());
}

void Engine::give_up(ErrorCode code, const std::string& cause, std::int64_t failed_step,
                     const Verdict& verdict) {
  if (levels_.store(Level::disk) == nullptr) fail(code, "{}", cause);
  if (const auto error = attempt([&] { leave_post_mortem(failed_step, verdict.time); })) {
    fail(code, "{}; and the post-mortem is incomplete: {}", cause, error->what());
  }
  fail(code, "{}; the last good state and the failed one are in {}", cause,
       options_.disk.directory.string());
}

void Engine::leave_post_mortem(std::int64_t failed_step, std::optional<double> time) {
  levels_.drain();
  finish_spill();
  const SnapshotPtr last_good = rings_.newest().snapshot;
  const auto on_disk = levels_.last_saved(Level::disk);
  if (last_good && (!on_disk || on_disk->id < last_good->info().id)) {
    levels_.save(Level::disk, unpack(last_good));
    levels_.drain();
  }

  const auto snapshot = std::make_shared<Snapshot>();
  Snapshot& failed = *snapshot;
  Vote vote{.call = Call::snapshot};
  vote.error = attempt([&] {
    std::ignore = capture_entries(pass_, table_->restart_entries(), {rings_.budget()}, failed);
    require_whole_layouts(failed.manifest(), layout_workspace_);
    for (const auto& array : failed.manifest().arrays) {
      vote.schema = mix(mix(vote.schema, array.spec->fingerprint),
                        array.spec->has(replicated) ? array.rows : 0);
    }
  });
  if (!agree(vote).schema.agreed()) {
    fail(ErrorCode::ranks_disagree, "the ranks' failed states have different arrays");
  }
  SnapshotInfo info = next_info(time);
  info.step = failed_step;
  label(failed, info);
  failed.edit_manifest().failed = true;
  static_cast<DiskStore*>(levels_.store(Level::disk))->save_failed_state(*flatten(comm_, snapshot));
  levels_.throw_deferred();
}

}  // namespace belay::detail
