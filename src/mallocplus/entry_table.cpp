#include "mallocplus/entry_table.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "belay/limits.hpp"

namespace belay::detail {
namespace {

// Node copies and files hold patches as two arrays: their data and their table. A field may
// have its grid as a third.
std::size_t counts_as(const ArraySpec& spec) {
  return (spec.has(keyed) ? 2 : 1) + (spec.field ? 1 : 0);
}

}  // namespace

EntryTable::EntryTable(const RegistryOptions& options) : spaces_(options) {}

bool EntryTable::has_restart_data_on_device() {
  return spaces_.open_gpu() != nullptr &&
         std::ranges::any_of(restart_entries(),
                             [](const Entry* entry) { return entry->spec->has(on_device); });
}

std::ranges::subrange<EntryTable::Entries::const_iterator> EntryTable::entries(
    std::string_view prefix) const {
  const auto first = entries_.lower_bound(prefix);
  const auto is_member = [&](const auto& item) { return item.first.starts_with(prefix); };
  return {first, std::find_if_not(first, entries_.end(), is_member)};
}

void EntryTable::list_restart_entries(std::string_view prefix, std::vector<Entry*>& list) const {
  list.clear();
  for (const auto& [name, entry] : entries(prefix)) {
    if (entry->spec->has(restart_data) || (entry->spec->has(group_only) && !prefix.empty()))
      list.push_back(entry.get());
  }
}

std::span<Entry* const> EntryTable::restart_entries() {
  if (restart_entries_stale_) list_restart_entries("", restart_entries_);
  restart_entries_stale_ = false;
  return restart_entries_;
}

// Not a part of the whole list, which every regrid of a group would have to make anew.
std::span<Entry* const> EntryTable::restart_entries(std::string_view prefix) {
  if (prefix.empty()) return restart_entries();
  list_restart_entries(prefix, group_entries_);
  return group_entries_;
}

EntryPtr EntryTable::find(std::string_view name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : found->second;
}

EntryPtr EntryTable::get(std::string_view name) const {
  EntryPtr entry = find(name);
  if (!entry) fail(ErrorCode::unknown_name, at_array(name), "nothing is registered by this name");
  return entry;
}

EntryPtr EntryTable::admit(const ArraySpec& spec) const {
  if (spec.has(keyed) && spec.patches.dimensions == 0) {
    fail(ErrorCode::invalid_argument, at_array(spec.name),
         "the flag keyed is for bind_patches and allocate_patches");
  }
  if (EntryPtr present = find(spec.name)) {
    if (!present->unclaimed) {
      fail(ErrorCode::duplicate_name, at_array(spec.name), "the name is already registered");
    }
    if (!present->spec->stores_like(spec) || spec.has(scratch)) {
      fail(ErrorCode::type_mismatch, at_array(spec.name),
           "it was restored as restart data of {}; register it as that, or remove it first",
           present->spec->describe());
    }
    return present;
  }
  if (counted_names_ + counts_as(spec) > limits::arrays) {
    fail(ErrorCode::limit_exceeded, at_array(spec.name),
         "a registry holds at most {} names, and a name of patches counts as two and a field as "
         "three",
         limits::arrays);
  }
  if (spec.has(restart_data)) require_no_group_clash(spec.name);
  return nullptr;
}

void EntryTable::require_no_group_clash(const std::string& name) const {
  const auto refuse = [&](const Entry& other) {
    if (other.spec->has(scratch)) return;
    fail(ErrorCode::duplicate_name, at_array(name),
         "it clashes with '{}': a name cannot be both an array and a group", other.spec->name);
  };
  for (auto end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
    if (const EntryPtr group = find(std::string_view(name).substr(0, end))) refuse(*group);
  }
  for (const auto& [member_name, member] : entries(name + '/')) refuse(*member);
}

EntryPtr EntryTable::revive(const ArraySpec& spec) {
  for (auto [at, end] = removed_.equal_range(spec.name); at != end; ++at) {
    EntryPtr entry = at->second.lock();
    if (entry && entry->spec->type == spec.type && entry->spec->is_stream == spec.is_stream &&
        entry->spec->patches == spec.patches && !entry->spec->field == !spec.field) {
      removed_.erase(at);
      return entry;
    }
  }
  return std::make_shared<Entry>();
}

EntryPtr EntryTable::insert(SpecPtr spec) {
  EntryPtr entry = revive(*spec);
  entries_.emplace(spec->name, entry);
  counted_names_ += counts_as(*spec);
  restart_entries_stale_ = restart_entries_stale_ || spec->has(restart_data);
  entry->spec = std::move(spec);
  entry->table = this;
  return entry;
}

void EntryTable::erase(const EntryPtr& entry) {
  const EntryPtr held = entry;  // NOLINT(performance-unnecessary-copy-initialization): may be ours
  // Sweeping only when the list has doubled keeps removal cheap and the list short.
  if (removed_.size() > (2 * removed_after_sweep_) + 16) {
    std::erase_if(removed_, [](const auto& item) { return item.second.expired(); });
    removed_after_sweep_ = removed_.size();
  }
  removed_.emplace(held->spec->name, held);
  counted_names_ -= entries_.erase(held->spec->name) * counts_as(*held->spec);
  restart_entries_stale_ = restart_entries_stale_ || held->spec->has(restart_data);
  held->table = nullptr;
  held->clear();
}

void EntryTable::respecify(Entry& entry, SpecPtr spec) {
  if (spec->has(scratch) != entry.spec->has(scratch)) {
    entry.former_spec = entry.spec;
    restart_entries_stale_ = true;
  }
  entry.spec = std::move(spec);
}

void EntryTable::close() {
  for (const auto& [name, entry] : entries_) {
    entry->table = nullptr;
    entry->clear();
  }
  entries_.clear();
  restart_entries_.clear();
  closed_ = true;
}

const EntryPtr& Access::entry(const AnyArray& array) {
  if (!array.entry_) fail(ErrorCode::invalid_call, "the handle refers to no array");
  if (array.entry_->table == nullptr) {
    fail(ErrorCode::invalid_call, at_array(array.entry_->spec->name), "it has been removed");
  }
  return array.entry_;
}

const EntryPtr& Access::entry(const AnyArray& array, const EntryTable& table) {
  const EntryPtr& found = entry(array);
  if (found->table != &table) {
    fail(ErrorCode::invalid_argument, at_array(found->spec->name), "it is in another registry");
  }
  return found;
}

const EntryPtr& Access::entry(const AnyPatches& patches) {
  if (!patches.entry_) fail(ErrorCode::invalid_call, "the handle refers to no patches");
  if (!patches.exists()) {
    fail(ErrorCode::invalid_call, at_array(patches.entry_->spec->name), "it has been removed");
  }
  return patches.entry_;
}

SpecPtr claimed_spec(const ArraySpec& wanted, const Entry& restored) {
  ArrayOptions options = wanted.options;
  const Attributes& stored = restored.spec->options.attributes;
  options.attributes.insert(stored.begin(), stored.end());
  return with_options(wanted, std::move(options));
}

bool is_selected(const Entry& entry, const Selection& selection) {
  const ArraySpec& spec = *entry.spec;
  return !spec.is_stream && !spec.has(keyed) && spec.has(selection.flags) &&
         (selection.layout.empty() || spec.options.layout == selection.layout);
}

}  // namespace belay::detail
