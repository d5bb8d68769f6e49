#include "base/fail.hpp"
#include "mallocplus/entry_table.hpp"
#include "memory/patch_capture.hpp"
#include "memory/patch_delivery.hpp"

namespace belay {
namespace detail {
namespace {

// The patches that a restore has brought back go into the storage that is now registered.
void hand_over_patches(Entry& restored, const SpecPtr& spec, PatchSet& set) {
  Spaces& spaces = restored.table->spaces();
  const Budget unlimited(spaces);
  SnapshotMemory memory(unlimited, UINT64_MAX);
  Pass pass(1);
  const SavedPatchesPtr copy =
      plan_patch_copy(pass, restored, memory, {.budget = unlimited, .checksums = false});
  pass.run();
  PatchDelivery delivery(spaces, spec, &set, *copy, false);
  delivery.allocate(set);
  pass.clear();
  Entry draft;
  draft.spec = spec;
  draft.table = restored.table;
  delivery.fill(draft, set, pass);
  pass.run();
}

EntryPtr register_patches(EntryTable& table, SpecPtr spec, std::unique_ptr<PatchSet> set) {
  if (spec->has(on_device)) blaming(spec->name, [&] { std::ignore = table.spaces().gpu(); });
  EntryPtr entry = table.admit(*spec);
  if (entry) {
    spec = claimed_spec(*spec, *entry);
    blaming(spec->name, [&] { hand_over_patches(*entry, spec, *set); });
    // Handles to the old name count on its ghost cells.
    if (entry->spec->patches != spec->patches) table.erase(std::exchange(entry, nullptr));
  }
  if (entry) {
    entry->clear();
    entry->spec = spec;
  } else {
    entry = table.insert(spec);
  }
  entry->storage = std::move(set);
  return entry;
}

void register_bound(EntryTable& table, const SpecPtr& spec, PatchLister list,
                    PatchAllocator allocate) {
  if (!list) {
    fail(ErrorCode::invalid_argument, at_array(spec->name),
         "the function that lists its {} is empty", spec->field ? "boxes" : "patches");
  }
  if (spec->has(by_reference)) {
    fail(ErrorCode::invalid_argument, at_array(spec->name),
         "bound patches are shared through Patch::version, not by_reference");
  }
  auto set = std::make_unique<PatchSet>();
  set->lister = std::move(list);
  set->allocator = std::move(allocate);
  register_patches(table, spec, std::move(set));
}

}  // namespace
}  // namespace detail

AnyPatches Registry::allocate_patches(const std::string& name, ElementType type,
                                      std::size_t dimensions, ArrayOptions options,
                                      const Shape& ghosts) {
  const auto spec = detail::make_patch_spec(full(name), std::move(type), std::move(options),
                                            {dimensions, ghosts});
  return detail::Access::patches(
      detail::register_patches(*table_, spec, std::make_unique<detail::PatchSet>()));
}

void Registry::bind_patches(const std::string& name, ElementType type, std::size_t dimensions,
                            std::function<void(AnyPatchList&)> list, PatchAllocator allocate,
                            ArrayOptions options) {
  const auto spec =
      detail::make_patch_spec(full(name), std::move(type), std::move(options), {dimensions});
  detail::register_bound(*table_, spec, std::move(list), std::move(allocate));
}

void Registry::bind_field(const std::string& name, ElementType type, const FieldOptions& options,
                          std::function<void(AnyFieldBoxes&)> list, BoxAllocator allocate) {
  const auto field =
      detail::blaming(name, [&] { return std::make_shared<const detail::FieldSpec>(options); });
  const auto spec = detail::make_patch_spec(
      full(name), std::move(type),
      {.flags = options.flags, .checks = options.checks, .attributes = options.attributes},
      {field->patch_dimensions()}, field);
  detail::PatchLister lister;
  if (list) {
    lister = [spec, list = std::move(list)](AnyPatchList& patches) {
      AnyFieldBoxes boxes(*spec->field, spec->row_bytes, patches);
      list(boxes);
    };
  }
  PatchAllocator allocator;
  if (allocate) {
    allocator = [field, allocate = std::move(allocate)](std::span<const PatchInfo> patches) {
      std::vector<BoxInfo> boxes;
      boxes.reserve(patches.size());
      for (const auto& [key, shape] : patches)
        boxes.push_back(field->info_of(field->box_of(key, shape.extents())));
      allocate(boxes);
    };
  }
  detail::register_bound(*table_, spec, std::move(lister), std::move(allocator));
}

}  // namespace belay
