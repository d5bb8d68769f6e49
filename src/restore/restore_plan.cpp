#include "restore/restore_plan.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "encode/convert.hpp"
#include "memory/state_change.hpp"

namespace belay::detail {
namespace {

const std::string& name_of(const SpecPtr& spec) { return spec->name; }

bool matches(const std::string& pattern, const std::string& name) {
  return pattern.ends_with('/') ? name.starts_with(pattern) : name == pattern;
}

bool is_chosen(const RestoreOptions& options, const std::string& name) {
  const auto names_it = [&](const std::string& pattern) { return matches(pattern, name); };
  return (options.only.empty() || std::ranges::any_of(options.only, names_it)) &&
         std::ranges::none_of(options.except, names_it);
}

class Refusals {
 public:
  void add(const std::string& array, std::string_view why, std::string_view option) {
    if (++count_ == 1) first_ = array;
    if (count_ > most_listed) return;
    text_ += fmt::format("{}'{}' {} (see RestoreOptions::{})", count_ == 1 ? "" : "; ", array, why,
                         option);
  }

  void throw_any() const {
    if (count_ == 0) return;
    const std::string more =
        count_ > most_listed ? fmt::format("; and {} more", count_ - most_listed) : "";
    fail(ErrorCode::schema_mismatch, at_array(count_ == 1 ? first_ : ""),
         "the checkpoint does not fit: {}{}", text_, more);
  }

 private:
  static constexpr std::size_t most_listed = 50;
  std::size_t count_ = 0;
  std::string first_;
  std::string text_;
};

bool is_convertible(const ArraySpec& stored, const ArraySpec& live) {
  ArraySpec retyped = stored;
  retyped.type = live.type;
  return live.has(restart_data) && retyped.stores_like(live) && can_convert(stored.type, live.type);
}

// Attributes that only the new build has stay.
SpecPtr with_stored_attributes(const SpecPtr& live, const ArraySpec& stored) {
  if (stored.options.attributes.empty()) return live;
  ArrayOptions options = live->options;
  for (const auto& [name, value] : stored.options.attributes) options.attributes[name] = value;
  return with_options(*live, std::move(options));
}

// For an array that nobody has registered: there may be no GPU here.
SpecPtr on_host(const SpecPtr& stored) {
  if (!stored->has(on_device)) return stored;
  ArrayOptions options = stored->options;
  options.flags.bits &= ~on_device.bits;
  return with_options(*stored, std::move(options));
}

// Null if the array is left out.
SpecPtr restored_as(const SpecPtr& stored, const EntryPtr& live, const RestoreOptions& options,
                    Refusals& refusals) {
  if (!live) {
    if (options.extra == RestoreOptions::Extra::refuse) {
      refusals.add(stored->name, "is in the checkpoint but not registered", "extra");
    }
    return options.extra == RestoreOptions::Extra::adopt ? on_host(stored) : nullptr;
  }
  const ArraySpec& spec = *live->spec;
  const bool fits = spec.has(restart_data) && spec.stores_like(*stored);
  if (fits ||
      (options.retyped == RestoreOptions::Retyped::convert && is_convertible(*stored, spec))) {
    return with_stored_attributes(live->spec, *stored);
  }
  if (options.retyped != RestoreOptions::Retyped::skip) {
    refusals.add(stored->name,
                 fmt::format("is stored as {} but registered as {}", stored->describe(),
                             spec.has(scratch) ? "scratch" : spec.describe()),
                 "retyped");
  }
  return nullptr;
}

}  // namespace

const std::string& cut_key(const ArraySpec& spec) {
  return spec.options.layout.empty() ? spec.name : spec.options.layout;
}

std::vector<PlannedArray> plan_restart(std::span<const SpecPtr> stored, const EntryTable& table,
                                       const RestoreOptions& options, bool same_ranks,
                                       const std::function<bool(const std::string&)>& is_recut) {
  const auto is_tied_to_writer = [&](const ArraySpec& spec) {
    if (spec.has(rank_local) && !same_ranks) return true;
    if (!spec.has(local_index) || spec.has(replicated)) return false;
    return !same_ranks || is_recut(cut_key(spec)) || is_recut(spec.options.indexes);
  };
  Refusals refusals;
  std::vector<PlannedArray> plan;
  for (std::size_t at = 0; at < stored.size(); ++at) {
    const std::string& name = stored[at]->name;
    if (!is_chosen(options, name)) continue;
    const bool is_tied = is_tied_to_writer(*stored[at]);
    if (is_tied && options.rank_local == RestoreOptions::RankLocal::skip) continue;
    SpecPtr spec = restored_as(stored[at], table.find(name), options, refusals);
    if (!spec) continue;
    if (is_tied) refusals.add(name, "means something only on the rank that wrote it", "rank_local");
    plan.push_back({at, std::move(spec)});
  }
  for (const auto& [name, entry] : table.entries()) {
    if (options.missing == RestoreOptions::Missing::refuse && entry->spec->has(restart_data) &&
        is_chosen(options, name) && !std::ranges::binary_search(stored, name, {}, name_of)) {
      refusals.add(name, "is registered but not in the checkpoint", "missing");
    }
  }
  refusals.throw_any();
  for (const std::string& pattern : options.only) {
    const auto first = std::ranges::lower_bound(stored, pattern, {}, name_of);
    if (options.missing == RestoreOptions::Missing::refuse &&
        (first == stored.end() || !matches(pattern, (*first)->name))) {
      fail(ErrorCode::unknown_name, "the checkpoint holds nothing named '{}'", pattern);
    }
  }
  return plan;
}

std::vector<PlannedArray> plan_rollback(std::span<const SpecPtr> stored, EntryTable& table) {
  const StateChange probe(table);
  std::vector<PlannedArray> plan;
  for (std::size_t at = 0; at < stored.size(); ++at) {
    const ArraySpec& spec = *stored[at];
    if (is_kept(table, spec)) continue;
    const bool has_gpu = table.spaces().open_gpu() != nullptr;
    plan.push_back(
        {at, has_gpu ? stored[at] : on_host(stored[at]), is_zeroed(probe.target_for(spec), spec)});
  }
  return plan;
}

}  // namespace belay::detail
