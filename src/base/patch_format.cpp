#include "base/patch_format.hpp"

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"

namespace belay::detail {
namespace {

constexpr std::string_view data_suffix = "/data";
constexpr std::string_view table_suffix = "/table";
constexpr std::string_view grid_suffix = "/grid";
constexpr std::size_t word_bytes = sizeof(std::uint64_t);

ElementType table_type(std::size_t dimensions, const FieldPtr& field) {
  std::vector<Field> members{{"key", Scalar::uint64, patch_row::key * word_bytes},
                             {"offset", Scalar::uint64, patch_row::offset * word_bytes},
                             {"shape", Scalar::uint64, patch_row::shape * word_bytes, dimensions}};
  const std::size_t words = patch_row::shape + dimensions;
  if (field) members.push_back({"origin", Scalar::int64, words * word_bytes, field->dimensions()});
  return ElementType::compound((words + (field ? field->dimensions() : 0)) * word_bytes,
                               std::move(members));
}

StoredName pair_up(std::span<const SpecPtr> arrays, std::size_t data) {
  const ArraySpec& spec = *arrays[data];
  const std::string name = spec.name.substr(0, spec.name.size() - data_suffix.size());
  const auto find = [&](std::string_view suffix) -> std::optional<std::size_t> {
    const std::string wanted = name + std::string(suffix);
    const auto found = std::ranges::lower_bound(
        arrays, wanted, {}, [](const SpecPtr& array) -> const std::string& { return array->name; });
    if (found == arrays.end() || (*found)->name != wanted || !(*found)->has(keyed) ||
        (*found)->row_elements != 1) {
      return std::nullopt;
    }
    return found - arrays.begin();
  };
  const auto table = find(table_suffix);
  auto grid = spec.field ? find(grid_suffix) : std::nullopt;
  if (grid && !arrays[*grid]->stores_like(spec)) grid.reset();
  for (std::size_t dimensions = 1; dimensions <= limits::patch_dimensions; ++dimensions) {
    if (!table || spec.row_elements != 1 ||
        arrays[*table]->type != table_type(dimensions, spec.field) ||
        (spec.field && spec.field->patch_dimensions() != dimensions))
      continue;
    return {make_patch_spec(name, spec.type, spec.options, {dimensions}, spec.field), data, *table,
            grid};
  }
  fail(ErrorCode::damaged, at_array(spec.name), "these patches have no table");
}

}  // namespace

PatchTable PatchTable::from_stored(const ArraySpec& set, Words stored, std::uint64_t elements) {
  const std::size_t stored_words = stored_row_words(set);
  const std::size_t row_words = patch_row_words(set);
  const std::uint64_t rows = stored.size() / stored_words;
  for (std::uint64_t at = 1; at < rows && stored_words != row_words; ++at)
    std::memmove(&stored[at * row_words], &stored[at * stored_words], row_words * word_bytes);
  stored.resize(rows * row_words);

  PatchTable table(set, std::move(stored));
  std::uint64_t next = rows == 0 ? 0 : table.offset(0);
  for (std::uint64_t at = 0; at < rows; ++at) {
    std::uint64_t count = 0;
    if (attempt([&] { count = elements_in(table.row(at)); }) || next > elements ||
        table.offset(at) != next || count > elements - next ||
        (set.field && !set.field->is_box(table.key(at), table.shape(at)))) {
      fail(ErrorCode::damaged, "the table puts patch {} out of its place", table.key(at));
    }
    next += count;
  }
  return table;
}

void PatchTable::append(std::uint64_t key, std::span<const std::uint64_t> shape) {
  const std::uint64_t offset = end();
  if (offset > INT64_MAX) fail(ErrorCode::limit_exceeded, "its patches have too many elements");
  words_.insert(words_.end(), {key, offset});
  words_.insert(words_.end(), shape.begin(), shape.end());
}

std::vector<KeyedPlace> PatchTable::by_key() const {
  std::vector<KeyedPlace> order(size());
  for (std::uint64_t at = 0; at < size(); ++at) order[at] = {key(at), at};
  std::vector<KeyedPlace> spare;
  sort_by_key(order, spare);
  return order;
}

PatchTable PatchTable::sorted() const {
  PatchTable table = *this;
  table.words_.clear();
  for (const auto& [key, at] : by_key()) table.append(key, shape(at));
  return table;
}

std::vector<PatchInfo> PatchTable::patches() const {
  std::vector<PatchInfo> infos;
  infos.reserve(size());
  for (const auto& [key, at] : by_key()) infos.push_back({key, Shape(shape(at))});
  return infos;
}

std::vector<BoxInfo> PatchTable::boxes(const FieldSpec& field) const {
  std::vector<BoxInfo> infos;
  infos.reserve(size());
  for (const auto& [key, at] : by_key())
    infos.push_back(field.info_of(field.box_of(key, shape(at))));
  return infos;
}

std::size_t stored_row_words(const ArraySpec& set) {
  return patch_row_words(set) + (set.field ? set.field->dimensions() : 0);
}

void store_row(const ArraySpec& set, std::span<const std::uint64_t> row,
               std::span<std::uint64_t> stored) {
  std::ranges::copy(row, stored.begin());
  if (!set.field) return;
  const Coordinates origin = set.field->domain().cell_at(row[patch_row::key]);
  for (std::size_t axis = 0; axis < set.field->dimensions(); ++axis)
    stored[row.size() + axis] = origin[axis] + set.field->first_index(axis);
}

SpecPtr patch_data_spec(const ArraySpec& set) {
  return make_spec(set.name + std::string(data_suffix), set.type, set.options, false, set.field);
}

SpecPtr patch_table_spec(const ArraySpec& set) {
  return make_spec(set.name + std::string(table_suffix),
                   table_type(set.patches.dimensions, set.field),
                   {.layout = set.options.layout, .flags = keyed}, false, set.field);
}

SpecPtr field_grid_spec(const ArraySpec& set) {
  return make_spec(set.name + std::string(grid_suffix), set.type, set.options, false, set.field);
}

bool is_field_grid(const ArraySpec& stored) {
  return stored.field && stored.name.ends_with(grid_suffix);
}

std::uint64_t StoredName::elements(const Contents& contents) const {
  if (grid) {
    const std::uint64_t rows = contents.arrays[*grid].rows;
    const std::size_t components = spec->field->components();
    if (rows % components != 0 || rows / components != spec->field->domain().cells())
      fail(ErrorCode::damaged, at_array(spec->name), "its grid is not of the size of its domain");
  }
  return contents.arrays[is_only_grid(contents) ? *grid : array].rows;
}

const StoredName& find_patches(std::span<const StoredName> names, std::string_view name,
                               bool is_field) {
  const auto name_of = [](const StoredName& stored) -> std::string_view {
    return stored.spec->name;
  };
  const auto found = std::ranges::lower_bound(names, name, {}, name_of);
  if (found != names.end() && name_of(*found) == name && found->spec->has(keyed) &&
      (found->spec->field != nullptr) == is_field) {
    return *found;
  }
  fail(ErrorCode::unknown_name, "it has no {} named '{}'", is_field ? "field" : "patches", name);
}

std::vector<StoredName> stored_names(std::span<const SpecPtr> arrays) {
  std::vector<StoredName> names;
  std::size_t used = 0;
  for (std::size_t at = 0; at < arrays.size(); ++at) {
    if (!arrays[at]->has(keyed) && !arrays[at]->field) {
      names.push_back({arrays[at], at});
      ++used;
    } else if (arrays[at]->name.ends_with(data_suffix)) {
      names.push_back(pair_up(arrays, at));
      used += names.back().grid ? 3 : 2;
    }
  }
  const auto name_of = [](const StoredName& stored) -> const std::string& {
    return stored.spec->name;
  };
  std::ranges::sort(names, {}, name_of);
  if (used != arrays.size() || std::ranges::adjacent_find(names, {}, name_of) != names.end()) {
    fail(ErrorCode::damaged, "its keyed arrays are not pairs of data and a table");
  }
  return names;
}

}  // namespace belay::detail
