#include "service/examiner.hpp"
#include "boxes/box_directory.hpp"
#include "service/bad_cells.hpp"

#include <algorithm>
#include <cmath>

namespace belay::detail {

DeclaredSums* Examiner::begin_sums(const Trial& trial) {
  DeclaredSums& sums = judge_.declared_sums();
  if (trial.own_check == nullptr || !trial.group.empty() || sums.totals().empty()) return nullptr;
  std::ranges::fill(sums.totals(), ExactSum());
  std::ranges::copy(trial.added_terms, sums.totals().begin());
  return &sums;
}

void Examiner::copy(Trial& trial, std::span<Entry* const> entries, bool borrows) {
  Rings& rings = levels_.rings();
  Capture& capture = trial.capture;
  if (!capture.snapshot) capture.snapshot = rings.blank();
  rings.prepare_capture();
  const Captured captured = capture_entries(job_.pass, entries,
                                            {rings.budget(), job_.options.memory.checksums,
                                             rings.device_room(), borrows, begin_sums(trial)},
                                            *capture.snapshot);
  if (!trial.fault) trial.fault = captured.bad;
  capture.overflowed = capture.overflowed || captured.overflowed;
}

void Examiner::add(Trial& trial, std::string_view name) {
  job_.require_valid_state();
  Entry* const entry = job_.table->get(name).get();
  if (entry->spec->has(scratch)) {
    fail(ErrorCode::invalid_argument, at_array(name), "scratch arrays are never saved");
  }
  if (!trial.added.emplace(name).second) {
    fail(ErrorCode::duplicate_name, at_array(name), "it is already in this snapshot");
  }
  copy(trial, {&entry, 1}, false);
  const auto& totals = judge_.declared_sums().totals();
  trial.added_terms.assign(totals.begin(), totals.end());
}

void Examiner::look_at_arrays(Trial& trial) {
  std::span<Entry* const> entries = job_.table->restart_entries(trial.group);
  std::vector<Entry*> not_yet_added;
  if (!trial.added.empty()) {
    for (Entry* entry : entries) {
      if (!trial.added.contains(entry->spec->name)) not_yet_added.push_back(entry);
    }
    entries = not_yet_added;
  }
  if (trial.captures) trial.problem = attempt([&] { copy(trial, entries, trial.borrows); });
  if (trial.captures && !trial.problem) {
    Snapshot& snapshot = *trial.capture.snapshot;
    if (!trial.added.empty()) snapshot.sort_by_name();
    for (std::size_t array = 0; const ArrayExtent& extent : snapshot.manifest().arrays) {
      trial.vote.schema = mix_spec(trial.vote.schema, *extent.spec);
      trial.vote.has_new_boxes |= has_new_boxes(snapshot, array++);
    }
    trial.vote.replicas = replica_hash(snapshot);
    trial.vote.overflowed = trial.capture.overflowed;
    trial.vote.device_depth = levels_.rings().affordable_depth(snapshot);
    return;
  }
  // A state that could not be copied may be a bad one.
  trial.capture = {};
  for (const Entry* entry : entries) trial.vote.schema = mix_spec(trial.vote.schema, *entry->spec);
  auto bad = check_entries(job_.pass, entries, begin_sums(trial));
  if (!trial.fault) trial.fault = std::move(bad);
}

bool Examiner::has_new_boxes(const Snapshot& snapshot, std::size_t array) const {
  const SpecPtr& spec = snapshot.manifest().arrays[array].spec;
  if (!spec->field) return false;
  const EntryPtr entry = job_.table->find(spec->name);
  return !entry || entry->spec != spec ||
         entry->patches()->fitting_boxes != snapshot.data(array).patches->key_hash;
}

void Examiner::require_fitting_fields(const Snapshot& snapshot) {
  const auto& arrays = snapshot.manifest().arrays;
  std::vector<std::size_t> fields;
  Comm::Words is_new;
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    if (!arrays[array].spec->field) continue;
    fields.push_back(array);
    is_new.push_back(has_new_boxes(snapshot, array) ? 1 : 0);
  }
  job_.comm.max(is_new);
  for (std::size_t at = 0; at < fields.size(); ++at) {
    if (is_new[at] == 0) continue;
    const SpecPtr& spec = arrays[fields[at]].spec;
    const SavedPatches& boxes = *snapshot.data(fields[at]).patches;
    blaming(spec->name, [&] {
      require_fitting_boxes(job_.comm, *spec->field,
                            placed_boxes(*spec->field, boxes.copy_of_table()));
    });
    const EntryPtr entry = job_.table->find(spec->name);
    if (entry && entry->spec == spec) entry->patches()->fitting_boxes = boxes.key_hash;
  }
}

void Examiner::ask_application(Trial& trial) {
  if (trial.own_check != nullptr && !trial.own_check->passed && !trial.fault) {
    trial.fault = fault_from("", *trial.own_check);
  }
  if (!trial.group.empty()) return;
  trial.time = judge_.read_time(*job_.table);
  const bool is_time_finite = trial.time && std::isfinite(*trial.time);
  trial.vote.time = is_time_finite ? *trial.time : HUGE_VAL;
  if (trial.time && !is_time_finite && !trial.fault) trial.fault = judge_.bad_time_fault();
  if (trial.own_check != nullptr && !trial.fault) trial.fault = judge_.inspect();
}

void Examiner::require_restorable(Trial& trial) {
  const Snapshot& snapshot = *trial.capture.snapshot;
  require_whole_layouts(snapshot.manifest(), layout_workspace_);
  require_same_keys(snapshot);
  if (trial.group.empty() && !trial.borrows) levels_.rings().admit(snapshot);
}

void Examiner::examine(Trial& trial) {
  Vote& vote = trial.vote;
  if (trial.captures && trial.group.empty()) levels_.rings().spare_pinned();
  if (!vote.error) vote.error = attempt([&] { job_.require_valid_state(); });
  if (vote.error) return;
  trial.raced_a_save = std::ranges::any_of(levels_.all(), &SnapshotLevel::is_busy);
  const double since = job_.now();
  const auto note = [&](const std::optional<Error>& error) {
    if (!trial.problem) trial.problem = error;
    return error.has_value();
  };
  bool lacks_sums =
      note(attempt([&] { look_at_arrays(trial); })) && !judge_.declared_sums().totals().empty();
  trial.has_bad_array = trial.fault.has_value();
  lacks_sums |= note(attempt([&] { ask_application(trial); }));
  if (trial.captures && !trial.fault && !trial.problem)
    note(attempt([&] { require_restorable(trial); }));
  vote.judge = judge_.fingerprint();
  vote.has_fault = trial.fault.has_value();
  if (trial.problem) vote.trouble = lacks_sums ? Trouble::unchecked : Trouble::unsaved;
  if (!trial.problem && !trial.fault && trial.group.empty())
    job_.meter.examined(trial.captures, since);
}

// A fault comes before any problem or difference: a rollback also mends what a bad step has done
// to the arrays, or to only some ranks.
std::optional<Fault> Examiner::find_fault(Trial& trial, const Tally& tally) {
  const Comm& comm = job_.comm;
  if (tally.fault_rank) {
    Fault fault = comm.together([&] {
      const std::int64_t finest = comm.max(trial.fault ? trial.fault->level : INT64_MIN);
      return share_fault(comm, comm.first_rank(trial.fault && trial.fault->level == finest).value(),
                         trial.fault);
    });
    // The way back matters more than the details.
    Fault detailed;
    const auto error = comm.attempt([&] {
      detailed = fault;
      add_bad_cells(job_,
                    trial.has_bad_array ? job_.table->restart_entries(trial.group)
                                        : std::span<Entry* const>(),
                    detailed);
    });
    return std::move(error ? fault : detailed);
  }
  if (tally.trouble == Trouble::none && tally.schema.agreed() && !tally.replicas.agreed()) {
    return comm.together([&] {
      const auto mine = differing_replica(comm, *trial.capture.snapshot);
      return share_fault(comm, comm.first_rank(mine.has_value()).value(), mine);
    });
  }
  const bool has_sums = trial.own_check != nullptr && trial.group.empty() &&
                        tally.trouble != Trouble::unchecked && tally.judge.agreed();
  return has_sums ? judge_.weigh_sums(comm) : std::nullopt;
}

Verdict Examiner::decide(Trial& trial, const Tally& tally) {
  Verdict verdict{find_fault(trial, tally)};
  if (trial.time) verdict.time = std::isfinite(tally.time) ? tally.time : job_.lineage.time();
  if (verdict.fault) {
    levels_.rings().recycle(std::move(trial.capture.snapshot));
    return verdict;
  }
  if (tally.trouble != Trouble::none) {
    const Error problem = job_.comm.vote({}, trial.problem).value();
    // The budget may be short only because a save still holds an old snapshot.
    if (problem.code() != ErrorCode::limit_exceeded || tally.trouble != Trouble::unsaved ||
        !levels_.rings().budget().is_limited() || trial.vote.call == Call::commit_snapshot ||
        !trial.raced_a_save) {
      throw Error(problem);
    }
    saver_.drain();
    trial.capture = {};
    return capture(trial.vote.call, trial.vote.step, trial.borrows, trial.group);
  }
  if (!tally.schema.agreed() || !tally.judge.agreed()) {
    job_.comm.together([&] { throw_schema_difference(trial); });
  }
  if (tally.has_new_boxes)
    job_.comm.together([&] { require_fitting_fields(*trial.capture.snapshot); });
  verdict.capture = {std::move(trial.capture.snapshot), tally.overflowed, tally.device_depth};
  return verdict;
}

Verdict Examiner::capture(Call call, std::int64_t step, bool borrows, std::string_view group) {
  Trial trial{
      .vote = {.call = call, .step = step}, .captures = true, .group = group, .borrows = borrows};
  examine(trial);
  const Tally tally = levels_.poll(trial.vote);
  tally.settle();
  return decide(trial, tally);
}

SnapshotPtr Examiner::capture_failed_state() {
  auto snapshot = std::make_shared<Snapshot>();
  Vote vote{.call = Call::snapshot};
  vote.error = attempt([&] {
    std::ignore = capture_entries(job_.pass, job_.table->restart_entries(),
                                  {.budget = levels_.rings().budget(), .borrows = true}, *snapshot);
    require_whole_layouts(snapshot->manifest(), layout_workspace_);
    for (const auto& [spec, rows] : snapshot->manifest().arrays) {
      vote.schema = mix(mix(vote.schema, spec->fingerprint), spec->has(replicated) ? rows : 0);
    }
  });
  const Tally tally = levels_.poll(vote);
  tally.settle();
  if (!tally.schema.agreed()) {
    fail(ErrorCode::ranks_disagree, "the ranks' failed states have different arrays");
  }
  snapshot->edit_manifest().failed = true;
  return snapshot;
}

void Examiner::label(Snapshot& snapshot, const SnapshotInfo& info) const {
  Manifest& manifest = snapshot.edit_manifest();
  manifest.info = info;
  manifest.schema_version = job_.options.schema_version;
  manifest.conserved = judge_.references();
  manifest.process_grid = job_.process_grid;
}

void Examiner::throw_schema_difference(const Trial& trial) {
  std::vector<Registered> items;
  const auto add = [&](const ArraySpec& spec) {
    items.push_back({spec.name, spec.signature() + (spec.has(on_device) ? ", on the device" : "")});
  };
  if (const SnapshotPtr& snapshot = trial.capture.snapshot) {
    for (const ArrayExtent& array : snapshot->manifest().arrays) add(*array.spec);
  } else {
    for (const Entry* entry : job_.table->restart_entries(trial.group)) add(*entry->spec);
  }
  judge_.describe(items);
  throw_first_difference(job_.comm, std::move(items));
}

}  // namespace belay::detail
