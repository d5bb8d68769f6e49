#include "restore/open_checkpoint.hpp"

#include <algorithm>
#include <numeric>

#include "base/float_env.hpp"
#include "base/mix.hpp"
#include "comm/ballot.hpp"
#include "encode/block_pass.hpp"
#include "io/description.hpp"
#include "memory/streams.hpp"
#include "restore/in_place_read.hpp"
#include "restore/patch_reader.hpp"
#include "restore/process_grid.hpp"
#include "restore/staged_read.hpp"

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
  const bool is_fixed = target->binding() != nullptr && !target->binding()->resizable();
  if (!is_fixed || rows > target->capacity_rows()) return target->ghost_rows;
  return target->capacity_rows() - rows;
}

void agree_on_plan(const Comm& comm, const Vote& vote) {
  const Tally tally = count_votes(comm, vote);
  tally.settle();
  if (!tally.schema.agreed()) {
    fail(ErrorCode::ranks_disagree, "the ranks would restore different arrays");
  }
}

}  // namespace

void commit_everywhere(const Comm& comm, EntryTable& table, StateChange& change, Pass& pass,
                       const std::function<void()>& rebuild) {
  try {
    comm.together([&] {
      std::function<void()> before_patches;
      if (rebuild) {
        before_patches = [&] {
          comm.agree_on();
          call_application(rebuild);
        };
      }
      comm.agree([&] { change.commit(pass, before_patches); });
    });
  } catch (const Error&) {
    table.invalid = true;
    throw;
  }
}

OpenCheckpoint::OpenCheckpoint(Comm comm, std::unique_ptr<SnapshotReader> reader, Level level,
                               std::filesystem::path path, std::unique_ptr<FileSystem> own_files)
    : comm_(std::move(comm)),
      own_files_(std::move(own_files)),
      reader_(std::move(reader)),
      contents_(reader_->contents()),
      level_(level),
      path_(std::move(path)) {
  std::vector<SpecPtr> arrays;
  arrays.reserve(contents_.arrays.size());
  for (const StoredArray& array : contents_.arrays) {
    arrays.push_back(spec_of(array));
  }
  try {
    names_ = stored_names(arrays);
  } catch (const Error& error) {
    throw Error(ErrorCode::damaged, error.cause(), {.array = error.array(), .path = path_});
  }
  for (const StoredName& name : names_) specs_.push_back(name.spec);
  restored_.resize(specs_.size());
  touched_.resize(specs_.size());
}

std::uint64_t OpenCheckpoint::schema() const {
  std::uint64_t hash = contents_.schema_version;
  for (const SpecPtr& spec : specs_) hash = mix(hash, spec->fingerprint);
  return hash;
}

bool OpenCheckpoint::has_restored(std::string_view name) const {
  return is_marked(name, restored_);
}

bool OpenCheckpoint::has_touched(std::string_view name) const { return is_marked(name, touched_); }

bool OpenCheckpoint::is_marked(std::string_view name, const std::vector<bool>& marks) const {
  const auto name_of = [](const SpecPtr& spec) -> std::string_view { return spec->name; };
  const auto found = std::ranges::lower_bound(specs_, name, {}, name_of);
  return found != specs_.end() && name_of(*found) == name && marks[found - specs_.begin()];
}

bool OpenCheckpoint::is_restored_exactly(EntryTable& table) const {
  const auto fingerprint_of = [](const auto& holder) { return holder->fingerprint; };
  return !has_left_patches_ && std::ranges::count(restored_, false) == 0 &&
         std::ranges::equal(specs_, table.restart_entries(), {}, fingerprint_of,
                            [&](const Entry* entry) { return fingerprint_of(entry->spec); });
}

bool OpenCheckpoint::has_been_changed(EntryTable& table) const {
  return hashes_ && std::ranges::any_of(*hashes_, [&](const auto& restored) {
           const EntryPtr entry = table.find(restored.first);
           if (!entry || entry->patches() != nullptr || entry->space() != Space::host) return true;
           if (entry->stream() == nullptr) return xxh3(entry->saved_bytes()) != restored.second;
           const OwnedRows written = save_stream(*entry, Budget(table.spaces()));
           return xxh3({written.buffer.data(), written.rows}) != restored.second;
         });
}

template <class Work>
std::optional<Error> OpenCheckpoint::attempt_here(Work&& work) const {
  try {
    std::forward<Work>(work)();
    return std::nullopt;
  } catch (...) {
    return with_path(current_error(), path_);
  }
}

template <class Asked>
void OpenCheckpoint::require_layouts(const EntryTable& table, const Asked& asked, Flags kind,
                                     std::uint64_t& hash) const {
  for (const auto& named : asked) {
    const std::string& key = named.first;
    hash = mix_text(mix(hash, kind.bits), key);
    const auto is_it = [&](const SpecPtr& spec) {
      const EntryPtr live = table.find(spec->name);
      return spec->has(kind) && !spec->field && cut_key(live ? *live->spec : *spec) == key;
    };
    // One that is only registered is a matter for RestoreOptions::missing.
    const auto registered = [](const auto& entry) -> const SpecPtr& { return entry.second->spec; };
    if (std::ranges::none_of(specs_, is_it) &&
        std::ranges::none_of(table.entries(), is_it, registered)) {
      fail(ErrorCode::unknown_name, "it has no layout, or {} without one, named '{}'",
           kind == keyed ? "patches" : "array", key);
    }
  }
}

void OpenCheckpoint::require_open() const {
  if (!reader_) fail(ErrorCode::invalid_call, {.path = path_}, "the checkpoint has been closed");
}

bool OpenCheckpoint::has_other_process_grid() const {
  return is_other_process_grid(contents_.process_grid, comm_.process_grid());
}

void OpenCheckpoint::list_patches(
    std::string_view name, bool is_field,
    const std::function<void(const ArraySpec&, const PatchTable&)>& take) {
  const DefaultFloatEnv float_env;
  require_open();
  count_votes(comm_, {.call = Call::restore, .arguments = mix_text(is_field ? 1 : 2, name)})
      .settle();
  comm_.together([&] {
    const StoredName& stored = find_patches(names_, name, is_field);
    if (has_same_ranks() && !written_) written_ = reader_->written_rows();
    const RowRange share =
        written_ ? (*written_)[stored.table]
                 : even_share(contents_.arrays[stored.table].rows, 1, comm_.rank(), comm_.size());
    take(*stored.spec, read_share(comm_, *reader_, stored, share));
  });
}

void OpenCheckpoint::restore(EntryTable& table, const RestoreOptions& options) {
  const DefaultFloatEnv float_env;
  require_open();
  std::vector<PlannedArray> plan;
  Vote vote{.call = Call::restore};
  vote.error = attempt_here([&] {
    require_layouts(table, options.rows, partitioned, vote.arguments);
    require_layouts(table, options.keys, keyed, vote.arguments);
    for (const auto& [name, boxes] : options.boxes) {
      const EntryPtr live = table.find(name);
      if (!live || !live->spec->field) find_patches(names_, name, true);
      vote.arguments = mix_text(vote.arguments, name);
    }
    for (const bool choice : {options.extra == RestoreOptions::Extra::skip,
                              options.unsaved == RestoreOptions::Unsaved::keep,
                              options.reshaped == RestoreOptions::Reshaped::allow})
      vote.arguments = mix(vote.arguments, choice);
    plan = plan_restart(specs_, table, options, has_same_ranks(), [&](const std::string& key) {
      return options.rows.contains(key) || cut_.rows.contains(key);
    });
    vote.schema = hash_of(plan);
  });
  agree_on_plan(comm_, vote);
  comm_.together([&] { restore_as_planned(table, options, plan); });
}

void OpenCheckpoint::restore_as_planned(EntryTable& table, const RestoreOptions& options,
                                        std::span<const PlannedArray> plan) {
  RequestedCut cut{line_up(comm_, options.rows), {}};
  cut.keys = options.keys;
  cut.keys.insert(cut_.keys.begin(), cut_.keys.end());
  cut.rows.insert(cut_.rows.begin(), cut_.rows.end());
  cut.boxes = options.boxes;
  cut.boxes.insert(cut_.boxes.begin(), cut_.boxes.end());
  StateChange change = prepare(table, plan, cut, &options);
  Pass pass(1);
  comm_.agree_on();
  has_restored_ = true;
  for (const PlannedArray& array : plan) touched_[array.stored] = true;
  commit_everywhere(comm_, table, change, pass);
  cut_ = std::move(cut);
  for (const PlannedArray& array : plan) {
    restored_[array.stored] = true;
    if (hashes_ && hashes_->contains(array.spec->name) && !array.spec->is_stream)
      hashes_->at(array.spec->name) = xxh3(table.get(array.spec->name)->saved_bytes());
  }
  if (std::ranges::count(restored_, false) == 0) table.invalid = false;
}

StateChange OpenCheckpoint::prepare_rollback(EntryTable& table, const RequestedCut& cut) {
  std::vector<PlannedArray> plan;
  Vote vote{.call = Call::rollback};
  vote.error = attempt_here([&] {
    plan = plan_rollback(specs_, table);
    vote.schema = hash_of(plan);
    for (const PlannedArray& array : plan) {
      if (has_same_ranks() || !(array.spec->has(rank_local) || array.spec->has(local_index)))
        continue;
      fail(ErrorCode::schema_mismatch, at_array(array.spec->name), "it was written on {} ranks",
           contents_.ranks);
    }
  });
  agree_on_plan(comm_, vote);
  StateChange change = prepare(table, plan, cut, nullptr);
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
    const StoredName& name = names_[array.stored];
    const std::size_t dealt = spec.has(keyed) ? name.table : name.array;
    const std::uint64_t rows = contents_.arrays[dealt].rows;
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
      ranges.push_back((*written_)[dealt]);
    } else {
      const std::uint64_t granule = spec.has(keyed) ? 1 : granules.at(cut_key(spec));
      ranges.push_back(even_share(rows, granule, comm_.rank(), comm_.size()));
    }
  }
  return ranges;
}

void OpenCheckpoint::require_same_shapes(EntryTable& table, std::span<const PlannedArray> plan,
                                         std::span<const RowRange> ranges,
                                         const RequestedCut& cut) const {
  std::vector<Resizing> arrays;
  for (std::size_t at = 0; at < plan.size(); ++at) {
    const ArraySpec& spec = *plan[at].spec;
    if (!spec.has(partitioned) || cut.rows.contains(cut_key(spec))) continue;
    const EntryPtr live = table.find(spec.name);
    arrays.push_back({live && live->binding() != nullptr ? live.get() : nullptr, ranges[at].count,
                      contents_.arrays[names_[plan[at].stored].array].rows});
  }
  const auto error = attempt_here([&] { refuse_reshaping(comm_, contents_.process_grid, arrays); });
  if (error) throw Error(*error);
}

bool OpenCheckpoint::is_read_in_place(const PlannedArray& planned, const ArraySpec& wanted) const {
  return reads_in_place_ && !planned.zeros && !wanted.is_stream && !wanted.has(on_device) &&
         wanted.type == specs_[planned.stored]->type;
}

StateChange OpenCheckpoint::prepare(EntryTable& table, std::span<const PlannedArray> plan,
                                    const RequestedCut& cut, const RestoreOptions* options) {
  if (has_same_ranks() && !written_) written_ = reader_->written_rows();
  std::vector<RowRange> ranges;
  std::optional<Error> error = attempt_here([&] { ranges = rows_to_read(table, plan, cut.rows); });
  if (options != nullptr && options->reshaped == RestoreOptions::Reshaped::refuse &&
      has_other_process_grid()) {
    comm_.agree_on(error);
    require_same_shapes(table, plan, ranges, cut);
  }

  StateChange change(table);
  StagedRead staged(table.spaces());
  InPlaceRead in_place(reader_, table);
  std::vector<std::pair<const ArraySpec*, std::span<const std::byte>>> watched;
  const auto add_array = [&](const PlannedArray& planned, RowRange rows) {
    const auto& [stored, spec, zeros] = planned;
    const EntryPtr target = change.target_for(*spec);
    const SpecPtr& wanted = target ? target->spec : spec;
    const std::uint64_t ghosts = ghosts_after(target, rows.count);
    Buffer buffer;
    if (is_read_in_place(planned, *wanted)) {
      in_place.add(names_[stored].array, wanted, rows);
      change.set_size(spec, rows.count, ghosts);
    } else {
      if (!zeros) buffer = staged.add(names_[stored].array, *specs_[stored], wanted, rows, ghosts);
      change.set(spec, {buffer, rows.count}, ghosts, true);
    }
    // An array is hashed once it is in place.
    if (hashes_ && !spec->has(on_device) && !spec->has(kept) && !spec->has(zeroed))
      watched.emplace_back(spec.get(), std::span(buffer.data(), spec->is_stream ? rows.count : 0));
  };
  comm_.agree_on(error ? error : attempt_here([&] {
    for (std::size_t at = 0; at < plan.size(); ++at) {
      if (!plan[at].spec->has(keyed)) add_array(plan[at], ranges[at]);
    }
  }));
  staged.read(comm_, *reader_);
  if (staged.needs_conversion()) comm_.agree_on(attempt_here([&] { staged.convert_all(); }));
  for (const auto& [spec, bytes] : watched) (*hashes_)[spec->name] = xxh3(bytes);
  if (!in_place.empty()) {
    in_place.verify(comm_);
    change.read_arrays_with(std::move(in_place));
  }
  for (std::size_t at = 0; at < plan.size(); ++at) {
    if (plan[at].spec->has(keyed))
      prepare_patches(table, plan[at], ranges[at], cut, options, change);
  }
  return change;
}

void OpenCheckpoint::prepare_patches(EntryTable& table, const PlannedArray& planned, RowRange share,
                                     const RequestedCut& cut, const RestoreOptions* options,
                                     StateChange& change) {
  const ArraySpec& spec = *planned.spec;
  const EntryPtr target = change.target_for(spec);
  const auto keys = cut.keys.find(cut_key(spec));
  const auto boxes = cut.boxes.find(spec.name);
  const WantedPatches wanted{
      .spec = target ? target->spec : planned.spec,
      .target = target ? target->patches() : nullptr,
      .keys = keys != cut.keys.end() && !spec.field ? &keys->second : nullptr,
      .boxes = boxes != cut.boxes.end() ? &boxes->second : nullptr,
      .may_leave_some = options != nullptr && options->extra == RestoreOptions::Extra::skip,
      .may_keep_unsaved = options != nullptr && options->unsaved == RestoreOptions::Unsaved::keep,
      .reads_data = !planned.zeros,
      .reads_in_place = reads_in_place_};
  const auto fetch = [&] {
    FetchedPatches fetched =
        read_patches(comm_, reader_, table.spaces(), names_[planned.stored], share, wanted);
    has_left_patches_ = has_left_patches_ || fetched.is_partial;
    change.set_patches(planned.spec, *fetched.saved, planned.zeros, std::move(fetched.filler));
  };
  if (const auto error = attempt_here([&] { blaming(spec.name, fetch); })) throw Error(*error);
  comm_.agree_on();
}

void OpenCheckpoint::close() {
  if (!own_files_) return;  // The service that lent it closes it.
  const Vote vote{.call = Call::close};
  count_votes(comm_, vote).settle();
  reader_.reset();
  own_files_.reset();
  comm_.free();
}

}  // namespace belay::detail
