#include "service/open_checkpoint.hpp"

#include <algorithm>
#include <numeric>

#include "service/ballot.hpp"
#include "service/consistency.hpp"
#include "service/staged_read.hpp"

namespace belay::detail {
namespace {

std::uint64_t hash_of(std::span<const PlannedArray> plan) {
  std::uint64_t hash = 0;
  for (const PlannedArray& array : plan) {
    hash = mix(mix_spec(mix(hash, array.stored), *array.spec), array.zeros);
  }
  return hash;
}

// Files hold no ghosts. An array keeps as many as it has, or as fill its fixed storage.
std::uint64_t ghosts_after(const EntryPtr& target, std::uint64_t rows) {
  if (!target || target->ghost_rows == 0) return 0;
  const bool is_fixed = target->binding && !target->binding->resizable();
  if (!is_fixed || rows > target->capacity_rows()) return target->ghost_rows;
  return target->capacity_rows() - rows;
}

void agree_on_plan(const Comm& comm, const Vote& vote) {
  const Tally tally = count_votes(comm, vote);
  tally.settle(comm, vote);
  if (!tally.schema.agreed()) {
    fail(ErrorCode::ranks_disagree, "the ranks would restore different arrays");
  }
}

}  // namespace

void commit_everywhere(const Comm& comm, EntryTable& table, StateChange& change, Pass& pass) {
  try {
    comm.agree([&] { change.commit(pass); });
  } catch (const Error&) {
    table.invalid = true;
    throw;
  }
}

OpenCheckpoint::OpenCheckpoint(Comm comm, std::unique_ptr<SnapshotReader> reader, Level level,
                               std::filesystem::path path, std::unique_ptr<FileSystem> own_files)
    : comm_(comm),
      own_files_(std::move(own_files)),
      reader_(std::move(reader)),
      contents_(reader_->contents()),
      level_(level),
      path_(std::move(path)),
      restored_(contents_.arrays.size()) {
  for (const StoredArray& array : contents_.arrays) {
    specs_.push_back(make_spec(array.name, array.type, array.options, array.is_stream));
  }
}

std::uint64_t OpenCheckpoint::schema() const {
  std::uint64_t hash = contents_.schema_version;
  for (const SpecPtr& spec : specs_) hash = mix(hash, spec->fingerprint);
  return hash;
}

bool OpenCheckpoint::is_restored_exactly(EntryTable& table) const {
  const auto fingerprint_of = [](const auto& holder) { return holder->fingerprint; };
  return asked_.empty() && std::ranges::count(restored_, false) == 0 &&
         std::ranges::equal(specs_, table.restart_entries(), {}, fingerprint_of,
                            [&](const Entry* entry) { return fingerprint_of(entry->spec); });
}

template <class Work>
std::optional<Error> OpenCheckpoint::attempt_here(Work&& work) const {
  try {
    std::forward<Work>(work)();
    return std::nullopt;
  } catch (...) {
    return current_error({.path = path_});
  }
}

void OpenCheckpoint::restore(EntryTable& table, const RestoreOptions& options) {
  if (!reader_) fail(ErrorCode::invalid_call, {.path = path_}, "the checkpoint has been closed");
  std::vector<PlannedArray> plan;
  Vote vote{.call = Call::restore};
  vote.error = attempt_here([&] {
    for (const auto& asked : options.rows) {
      const std::string& key = asked.first;
      vote.arguments = mix_text(vote.arguments, key);
      if (std::ranges::none_of(specs_, [&](const SpecPtr& spec) {
            const EntryPtr live = table.find(spec->name);
            return spec->has(partitioned) && cut_key(live ? *live->spec : *spec) == key;
          })) {
        fail(ErrorCode::unknown_name, "it has no layout, or array without one, named '{}'", key);
      }
    }
    plan = plan_restart(specs_, table, options, has_same_ranks(), [&](const std::string& key) {
      return options.rows.contains(key) || asked_.contains(key);
    });
    vote.schema = hash_of(plan);
  });
  agree_on_plan(comm_, vote);

  Cuts cuts = line_up(comm_, options.rows);
  cuts.insert(asked_.begin(), asked_.end());
  StateChange change = prepare(table, plan, cuts);
  has_restored_ = true;
  Pass pass(1);
  commit_everywhere(comm_, table, change, pass);
  asked_ = std::move(cuts);
  for (const PlannedArray& array : plan) restored_[array.stored] = true;
  if (std::ranges::count(restored_, false) == 0) table.invalid = false;
}

StateChange OpenCheckpoint::prepare_rollback(EntryTable& table) {
  std::vector<PlannedArray> plan;
  Vote vote{.call = Call::rollback};
  vote.error = attempt_here([&] {
    plan = plan_rollback(specs_, table);
    vote.schema = hash_of(plan);
    for (const PlannedArray& array : plan) {
      if (has_same_ranks() || !(array.spec->has(rank_local) || array.spec->has(local_index)))
        continue;
      fail(ErrorCode::unknown_format, at_array(array.spec->name), "it was written on {} ranks",
           contents_.ranks);
    }
  });
  agree_on_plan(comm_, vote);
  StateChange change = prepare(table, plan, {});
  comm_.agree([&] { change.remove_all_but(specs_); });
  return change;
}

std::vector<RowRange> OpenCheckpoint::rows_to_read(const EntryTable& table,
                                                   std::span<const PlannedArray> plan,
                                                   const Cuts& cuts) const {
  // Over all stored arrays, so that the cut is the same in every stage.
  std::map<std::string_view, std::uint64_t> granules;
  for (const SpecPtr& stored : specs_) {
    const EntryPtr live = table.find(stored->name);
    for (const ArraySpec* spec : {stored.get(), live ? live->spec.get() : nullptr}) {
      if (spec == nullptr || !spec->has(partitioned)) continue;
      std::uint64_t& granule = granules.try_emplace(cut_key(*spec), 1).first->second;
      const std::uint64_t factor = spec->options.granule / std::gcd(granule, spec->options.granule);
      if (__builtin_mul_overflow(granule, factor, &granule)) granule = UINT64_MAX;
    }
  }
  std::vector<RowRange> ranges;
  for (const PlannedArray& array : plan) {
    const ArraySpec& spec = *array.spec;
    const std::uint64_t rows = contents_.arrays[array.stored].rows;
    const auto asked = spec.has(partitioned) ? cuts.find(cut_key(spec)) : cuts.end();
    if (spec.has(replicated)) {
      ranges.push_back({0, rows});
    } else if (asked != cuts.end()) {
      if (asked->second.total != rows) {
        fail(ErrorCode::size_mismatch, at_array(spec.name),
             "it has {} rows, but the ranks ask for {} in all", rows, asked->second.total);
      }
      ranges.push_back(asked->second.mine);
    } else if (written_) {
      ranges.push_back((*written_)[array.stored]);
    } else {
      ranges.push_back(even_share(rows, granules.at(cut_key(spec)), comm_.rank(), comm_.size()));
    }
  }
  return ranges;
}

StateChange OpenCheckpoint::prepare(EntryTable& table, std::span<const PlannedArray> plan,
                                    const Cuts& cuts) {
  if (has_same_ranks() && !written_) written_ = reader_->written_rows();
  StateChange change(table);
  StagedRead staged(table.spaces());
  comm_.agree_on(attempt_here([&] {
    const std::vector<RowRange> ranges = rows_to_read(table, plan, cuts);
    for (std::size_t at = 0; at < plan.size(); ++at) {
      const auto& [stored, spec, zeros] = plan[at];
      const EntryPtr target = change.target_for(*spec);
      const std::uint64_t rows = ranges[at].count;
      const std::uint64_t ghosts = ghosts_after(target, rows);
      Buffer buffer;
      if (!zeros)
        buffer =
            staged.add(stored, *specs_[stored], target ? target->spec : spec, ranges[at], ghosts);
      change.set(spec, {std::move(buffer), rows}, ghosts, true);
    }
  }));
  staged.read(comm_, *reader_);
  if (staged.needs_conversion()) comm_.agree_on(attempt_here([&] { staged.convert_all(); }));
  return change;
}

void OpenCheckpoint::close() {
  if (!own_files_) return;  // The service that lent it closes it.
  const Vote vote{.call = Call::close};
  count_votes(comm_, vote).settle(comm_, vote);
  reader_.reset();
  own_files_.reset();
  comm_.free();
}

}  // namespace belay::detail
