#include "disk/patch_lookup.hpp"

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"

namespace belay::detail {

PatchLookup::PatchLookup(CheckpointFile& file, const StoredName& name)
    : file_(&file), spec_(name.spec), array_(name.grid.value_or(name.array)), table_(*spec_) {
  const FieldPtr& field = spec_->field;
  if (name.grid) {
    std::ignore = name.elements(file.contents());
    table_.append(0, field->patch_of(field->domain()).shape.extents());
  } else {
    table_ = file.read_table(name);
  }
  by_key_ = table_.by_key();
  if (!field) return;
  std::vector<BoxPart> parts;
  parts.reserve(by_key_.size());
  for (const auto& [key, at] : by_key_) parts.push_back({field->box_of(key, table_.shape(at)), at});
  boxes_ = without_overlaps(std::move(parts));
}

void PatchLookup::require_size(std::uint64_t elements, std::span<std::byte> destination) const {
  if (destination.size() == spec_->bytes_of(elements)) return;
  fail(ErrorCode::size_mismatch, at_array(spec_->name), "that takes {} bytes, not {}",
       spec_->bytes_of(elements), destination.size());
}

void PatchLookup::read_patch(std::uint64_t key, std::span<std::byte> destination) {
  const auto found = std::ranges::lower_bound(by_key_, key, {}, &KeyedPlace::key);
  if (found == by_key_.end() || found->key != key)
    fail(ErrorCode::unknown_name, at_array(spec_->name), "it has no patch {}", key);
  require_size(elements_in(table_.row(found->place)), destination);
  file_->read_bytes(array_, table_.offset(found->place) * spec_->row_bytes, destination);
}

std::uint64_t PatchLookup::read_box(const BoxInfo& box, std::span<std::byte> destination,
                                    std::optional<std::size_t> component) {
  const FieldSpec& field = *spec_->field;
  if (component >= field.components())
    fail(ErrorCode::invalid_argument, at_array(spec_->name), "it has no component {}", *component);
  const auto wanted = blaming(spec_->name, [&] { return field.place(box.origin, box.shape); });
  require_size(wanted ? spec_->bytes_of(wanted->cells()) / spec_->row_bytes *
                            (component ? 1 : field.components())
                      : 0,
               destination);
  if (!wanted) return 0;

  const std::uint64_t element_bytes = spec_->row_bytes;
  const std::uint64_t cell_bytes = element_bytes * field.lanes();
  const bool picks_lane = component && field.lanes() > 1;
  std::vector<std::byte> all_lanes;
  const auto read_cells = [&](std::uint64_t offset, std::uint64_t place, std::uint64_t cells) {
    if (!picks_lane)
      return file_->read_bytes(array_, offset,
                               destination.subspan(place * cell_bytes, cells * cell_bytes));
    all_lanes.resize(cells * cell_bytes);
    file_->read_bytes(array_, offset, all_lanes);
    for (std::uint64_t at = 0; at < cells; ++at)
      std::memcpy(&destination[(place + at) * element_bytes],
                  &all_lanes[(at * cell_bytes) + (*component * element_bytes)], element_bytes);
  };

  const std::size_t first_plane = picks_lane ? 0 : component.value_or(0);
  std::uint64_t unsaved = wanted->cells();
  boxes_.for_each_meeting(*wanted, [&](const BoxPart& part) {
    const Region saved = field.box_of(table_.key(part.box), table_.shape(part.box));
    const Region common = part.region.within(*wanted);
    unsaved -= common.cells();
    // Whole rows that follow each other on both sides are read at once.
    std::size_t axis = field.dimensions() - 1;
    std::uint64_t run = common.extent(axis);
    while (!picks_lane && axis > 0 && common.extent(axis) == saved.extent(axis) &&
           common.extent(axis) == wanted->extent(axis))
      run *= common.extent(--axis);
    for (std::size_t plane = 0; plane < (component ? 1 : field.planes()); ++plane) {
      Coordinates cell = common.low;
      do {
        const std::uint64_t cells_before =
            ((first_plane + plane) * saved.cells()) + saved.place_of(cell);
        read_cells((table_.offset(part.box) * element_bytes) + (cells_before * cell_bytes),
                   (plane * wanted->cells()) + wanted->place_of(cell), run);
      } while (advance(cell, common, axis));
    }
  });
  return unsaved;
}

}  // namespace belay::detail
