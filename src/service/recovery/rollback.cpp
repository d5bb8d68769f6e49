#include "memory/restore.hpp"
#include "restore/patch_reader.hpp"
#include "service/recovery/post_mortem.hpp"
#include "service/recovery/recovery.hpp"

namespace belay::detail {

void Recovery::reach(std::int64_t step, std::optional<double> time) {
  const bool was_retrying = retries_.in_episode();
  retries_.reached({step, time, job_.lineage.time()});
  if (was_retrying) pin_base();
  if (step != job_.lineage.step()) levels_.rings().drop_groups();
  job_.lineage.reach(step, time);
}

void Recovery::replace(std::uint64_t id, std::uint64_t by) {
  if (!retries_.in_episode() || retries_.base() != id) return;
  retries_.replace_base(by);
  pin_base();
}

Fall Recovery::take_fall(std::int64_t failed_step, Verdict& verdict) {
  const RetryPolicy::Point fell_at{failed_step, verdict.time, job_.lineage.time()};
  ++job_.statistics.falls;
  // Saves that end on the way back must not push out anything either.
  if (!retries_.in_episode()) levels_.pin(job_.lineage.head_id());
  SnapshotCopy restored;
  const auto error = attempt([&] {
    restored = job_.comm.together([&] { return go_back_after_fall(failed_step, verdict); });
    retries_.went_back(fell_at, restored.id);
  });
  pin_base();
  if (error) throw Error(*error);
  job_.meter.lost(restored.level, failed_step - restored.step);
  job_.log.info("step {} failed: {}. Attempt {} goes back to step {} from {}", failed_step,
                verdict.fault->reason, retries_.attempts(), restored.step,
                to_string(restored.level));
  return {retries_.attempts(), failed_step, restored, std::move(*verdict.fault)};
}

SnapshotCopy Recovery::go_back_after_fall(std::int64_t failed_step, const Verdict& verdict) {
  ErrorCode code = ErrorCode::gave_up;
  std::string cause =
      fmt::format("gave up at step {} after {} attempts", failed_step, retries_.attempts());
  if (!retries_.is_exhausted()) {
    // Where nothing is as old as the policy would like, the next best will have to do.
    Search search(job_, levels_, saver_, levels_.all());
    auto restored = go_back(search, 0, retries_.next_highest_id());
    if (!restored && retries_.in_episode()) restored = go_back(search, 0, retries_.base());
    if (!restored && retries_.in_episode()) restored = go_back(search, 0, UINT64_MAX);
    if (restored) return *restored;
    code = search.has_found_only_damage() ? ErrorCode::damaged : ErrorCode::nothing_to_restore;
    cause = fmt::format("step {} failed, and {}", failed_step,
                        code == ErrorCode::damaged ? "every snapshot is damaged"
                        : search.first_problem() ? "no snapshot is both sound and fit for this run"
                                                 : "there is no snapshot to go back to");
  }
  SnapshotInfo failed = job_.lineage.next_snapshot();
  failed.step = failed_step;
  failed.time = verdict.time;
  const std::string left = leave_post_mortem(job_, levels_, saver_, examiner_, failed,
                                             *verdict.fault, code == ErrorCode::gave_up);
  fail(code, "{}: {}{}", cause, verdict.fault->reason, left);
}

SnapshotCopy Recovery::rollback(std::optional<std::uint64_t> id) {
  const std::int64_t from_step = job_.lineage.step();
  const SnapshotCopy restored = job_.comm.together([&] {
    Search search(job_, levels_, saver_, levels_.all());
    if (const auto copy = go_back(search, id.value_or(0), id.value_or(UINT64_MAX))) return *copy;
    const std::string which = id ? fmt::format("snapshot with id {}", *id) : "snapshot";
    if (!search.last_problem())
      fail(ErrorCode::nothing_to_restore, "there is no {} to go back to", which);
    const bool is_damaged = search.has_found_only_damage();
    fail(is_damaged ? ErrorCode::damaged : ErrorCode::nothing_to_restore,
         site_of(*search.last_problem()), "there is no {} {} to go back to: {}",
         is_damaged ? "sound" : "usable", which, search.last_problem()->cause());
  });
  retries_.reset();
  pin_base();
  job_.meter.lost(restored.level, from_step - restored.step);
  return restored;
}

std::optional<SnapshotCopy> Recovery::go_back(Search& search, std::uint64_t lowest_id,
                                              std::uint64_t highest_id) {
  if (!job_.lineage.has_begun()) return std::nullopt;
  const double since = job_.now();
  while (const auto source = search.take(lowest_id, highest_id)) {
    std::optional<Landing> landing;
    if (const auto error = attempt([&] { landing = verify(*source); })) {
      // Only these are sure to be the same on all ranks, and say that another copy may do.
      const ErrorCode code = error->code();
      if (!is_damage(*error) && code != ErrorCode::schema_mismatch && code != ErrorCode::too_new &&
          code != ErrorCode::no_space) {
        throw Error(*error);
      }
      search.skip(*source, *error);
      continue;
    }
    const SnapshotCopy restored{landing->head, source->level()};
    go_on_from(std::move(*landing));
    job_.meter.restored(restored.level, restored.step, since);
    return restored;
  }
  return std::nullopt;
}

// For fields that have been given other boxes since, and have no way to get the former ones back.
StateChange Recovery::prepare_with_recut_fields(const Snapshot& snapshot) {
  Snapshot recut = snapshot;
  const StateChange probe(*job_.table);
  for (std::size_t array = 0; array < snapshot.manifest().arrays.size(); ++array) {
    const ArraySpec& spec = *snapshot.manifest().arrays[array].spec;
    if (!spec.field) continue;
    const EntryPtr entry = probe.target_for(spec);
    if (job_.comm.any(!entry || !entry->patches()->is_fixed() || entry->spec->has(kept))) continue;
    blaming(spec.name, [&] {
      recut.set_patches(
          array, recut_field(job_.comm, *entry, *snapshot.data(array).patches, snapshot.gpu()));
    });
  }
  return prepare_rollback(job_.pass, *job_.table, recut);
}

Landing Recovery::verify(const Source& source) {
  const Candidate& candidate = source.candidate;
  if (candidate.problem) throw Error(*candidate.problem);
  SnapshotLevel::Copy copy = source.holder->open(candidate);
  if (const SnapshotPtr* snapshot = std::get_if<SnapshotPtr>(&copy)) {
    Landing landing{(*snapshot)->info(), (*snapshot)->manifest().conserved, {}, {}, {*snapshot}};
    const auto error = job_.comm.vote({}, attempt([&] {
                                        landing.attributes = (*snapshot)->manifest().attributes;
                                        landing.change =
                                            prepare_rollback(job_.pass, *job_.table, **snapshot);
                                      }));
    if (!error) return landing;
    if (error->code() != ErrorCode::size_mismatch || !(*snapshot)->manifest().has_fields())
      throw Error(*error);
    job_.comm.agree_on();  // A rank without memory for that error has got another.
    landing.change = job_.comm.together([&] { return prepare_with_recut_fields(**snapshot); });
    return landing;
  }
  OpenCheckpoint checkpoint(job_.comm, std::get<1>(std::move(copy)), source.level(),
                            candidate.path);
  require_fit(checkpoint);
  if (levels_.work_in_place()) checkpoint.read_in_place();
  const Contents& contents = checkpoint.contents();
  const RequestedCut as_written;
  // The ring gets it too, or else the next attempt will have to read it again.
  return {.head = contents.info,
          .conserved = std::make_shared<const ConservedValues>(contents.conserved),
          .attributes = contents.attributes,
          .change = checkpoint.prepare_rollback(
              *job_.table, contents.info.id == origin_.id ? origin_.cut : as_written),
          .wanted = saver_.with_ring({})};
}

void Recovery::require_fit(const OpenCheckpoint& checkpoint) const {
  const Contents& contents = checkpoint.contents();
  if (contents.info.id > origin_.id) return;
  const ErrorSite site{.path = checkpoint.path()};
  if (origin_.schema != checkpoint.schema()) {
    fail(ErrorCode::schema_mismatch, site,
         "an earlier launch wrote it with other arrays than this one began with");
  }
  if (contents.info.id == origin_.id && origin_.was_changed) {
    fail(ErrorCode::schema_mismatch, site,
         "this launch began from it, but its Restorer changed the state");
  }
  if (contents.info.id == origin_.id || contents.ranks == job_.comm.size()) return;
  // A code that chose its own cut cannot be given an even one. Nor can one whose Restorer has not
  // shown that it leaves a state of that many ranks as it is.
  if (!origin_.cut.empty() || origin_.was_changed ||
      (origin_.has_restorer && origin_.ranks != contents.ranks)) {
    fail(
        ErrorCode::schema_mismatch, site,
        "an earlier launch wrote it on {} ranks, and this one may need its own cut or its Restorer",
        contents.ranks);
  }
}

}  // namespace belay::detail
