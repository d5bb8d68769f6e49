#include "memory/state_change.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "memory/streams.hpp"

namespace belay::detail {
namespace {

// Flags and checks belong to the name as it is registered now; attributes are state.
SpecPtr restored_spec(const SpecPtr& live, const SpecPtr& saved) {
  if (live->options.attributes == saved->options.attributes) return live;
  ArrayOptions options = live->options;
  options.attributes = saved->options.attributes;
  return with_options(*live, std::move(options));
}

// An array that has become scratch since it was saved turns back.
const SpecPtr& spec_to_restore(const Entry& live) {
  return live.former_spec && live.spec->has(scratch) ? live.former_spec : live.spec;
}

}  // namespace

EntryPtr StateChange::target_for(const ArraySpec& saved) const {
  EntryPtr live = table_->find(saved.name);
  const bool fits =
      live && spec_to_restore(*live)->has(saved.has(group_only) ? group_only : restart_data) &&
      live->spec->stores_like(saved);
  return fits ? live : nullptr;
}

EntryPtr StateChange::claim_name(const ArraySpec& saved) {
  EntryPtr target = target_for(saved);
  if (!target) {
    if (EntryPtr namesake = table_->find(saved.name)) removals_.push_back(std::move(namesake));
  }
  return target;
}

bool StateChange::hand_back(const EntryPtr& target, const LoanPtr& loan) {
  if (!loan) return false;
  loans_.push_back(loan);
  if (!target || !loan->can_go_back_to(target->lender.get())) return false;
  handed_back_.emplace_back(target->spec, loan);
  return true;
}

void StateChange::set_patches(const SpecPtr& saved, const SavedPatches& patches, bool zeros,
                              PatchDelivery::Filler filler, const LoanPtr& loan) {
  const EntryPtr target = claim_name(*saved);
  const SpecPtr spec = target ? restored_spec(target->spec, saved) : saved;
  blaming(spec->name, [&] {
    PatchSet* const set = target ? target->patches() : nullptr;
    patch_items_.push_back({spec,
                            target,
                            {table_->spaces(), spec, set, patches, zeros, std::move(filler),
                             hand_back(target, loan)}});
  });
}

void StateChange::set(const SpecPtr& saved, OwnedRows contents, std::uint64_t ghost_rows,
                      bool adopt, const LoanPtr& loan) {
  const EntryPtr target = claim_name(*saved);
  Item item{target ? restored_spec(spec_to_restore(*target), saved) : saved,
            target,
            std::move(contents),
            ghost_rows,
            {}};
  const std::uint64_t bytes = saved->bytes_of(item.contents.rows) + saved->bytes_of(ghost_rows);
  const Space space = space_of(*item.spec);
  const bool is_taken_back = hand_back(target, loan);
  if (target && !target->is_owned()) {
    if (target->binding() != nullptr && !is_taken_back)
      target->prepare_binding(item.contents.rows, ghost_rows);
  } else if (adopt && item.contents.buffer && item.contents.buffer.space() == space) {
    item.storage = item.contents.buffer;
  } else if (target && !target->owned().buffer.is_shared() &&
             target->owned().buffer.capacity() >= bytes) {
    target->owned().buffer.unseal();
    item.storage = target->owned().buffer;
  } else {
    item.storage =
        blaming(saved->name, [&] { return table_->spaces().pool(space).acquire(bytes); });
  }
  items_.push_back(std::move(item));
}

void StateChange::remove_all_but(std::span<const SpecPtr> sorted, const RollbackScope& scope) {
  const auto name_of = [](const SpecPtr& spec) -> const std::string& { return spec->name; };
  for (const auto& [name, entry] : table_->entries(scope.prefix)) {
    if (entry->spec->has(scratch) || (entry->spec->has(kept) && !scope.as_restart)) continue;
    if (std::ranges::binary_search(sorted, name, {}, name_of)) continue;
    (entry->former_spec ? scratch_again_ : removals_).push_back(entry);
  }
}

void StateChange::commit(Pass& pass, const std::function<void()>& before_patches) {
  const bool was_invalid = std::exchange(table_->invalid, true);
  ++table_->restores;
  for (const EntryPtr& entry : removals_) table_->erase(entry);
  for (const EntryPtr& entry : std::exchange(scratch_again_, {}))
    table_->respecify(*entry, entry->former_spec);
  for (const auto& lent : handed_back_) blaming(lent.first->name, [&] { lent.second->go_back(); });
  pass.clear();
  for (Item& item : items_) {
    if (!item.target || item.target->stream() == nullptr) commit_array(item, pass);
  }
  pass.run();
  if (read_arrays_) std::exchange(read_arrays_, {})();
  for (const Item& item : items_) {
    if (item.target->stream() == nullptr) continue;
    blaming(item.spec->name, [&] {
      load_stream(*item.target->stream(), {item.contents.buffer.data(), item.contents.rows});
    });
  }
  if (before_patches) before_patches();
  commit_patches(pass);
  items_.clear();
  handed_back_.clear();
  loans_.clear();
  patch_items_.clear();
  removals_.clear();
  table_->invalid = was_invalid;
}

Entry& StateChange::entry_for(EntryPtr& target, const SpecPtr& spec) {
  if (!target) {
    auto patches = spec->has(keyed) ? std::make_unique<PatchSet>() : nullptr;
    target = table_->insert(spec);
    if (patches) target->storage = std::move(patches);
    target->unclaimed = true;
  }
  table_->respecify(*target, spec);
  return *target;
}

// One callback may allocate for several names, so none is filled before all have run.
void StateChange::commit_patches(Pass& pass) {
  for (PatchItem& item : patch_items_) {
    Entry& entry = entry_for(item.target, item.spec);
    blaming(item.spec->name, [&] { item.delivery.allocate(*entry.patches()); });
  }
  pass.clear();
  for (PatchItem& item : patch_items_) {
    blaming(item.spec->name,
            [&] { item.delivery.fill(*item.target, *item.target->patches(), pass); });
  }
  pass.run();
}

void StateChange::commit_array(Item& item, Pass& pass) {
  Entry& entry = entry_for(item.target, item.spec);
  if (entry.is_owned()) {
    entry.owned() = {std::move(item.storage), item.contents.rows};
    entry.set_ghost_rows(item.ghost_rows);
  } else {
    entry.resize_binding(item.contents.rows, item.ghost_rows);
    if (item.contents.rows != 0) entry.prepare_access(entry.data());
  }
  if (item.is_read_later) return;
  const std::span<std::byte> bytes = entry.saved_bytes();
  const Buffer& source = item.contents.buffer;
  if (!source) {
    table_->spaces().zero(bytes, entry.space());
  } else if (source.data() != bytes.data() && !bytes.empty()) {
    const bool involves_gpu = source.space() == Space::device || entry.space() == Space::device;
    pass.add({.source = {source.data(), bytes.size()},
              .destination = bytes.data(),
              .source_space = source.space(),
              .destination_space = entry.space(),
              .gpu = involves_gpu ? table_->spaces().gpu().get() : nullptr});
  }
}

bool is_kept(const EntryTable& table, const ArraySpec& saved) {
  const EntryPtr live = table.find(saved.name);
  return live ? spec_to_restore(*live)->has(kept) : saved.has(kept);
}

bool is_zeroed(const EntryPtr& target, const ArraySpec& saved) {
  return target ? spec_to_restore(*target)->has(zeroed) : saved.has(zeroed);
}

}  // namespace belay::detail
