#include <cmath>

#include "service/engine.hpp"

namespace belay::detail {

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

}  // namespace belay::detail
