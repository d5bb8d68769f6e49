#include "base/patch_format.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace belay::detail {
namespace {

constexpr std::string_view data_suffix = "/data";
constexpr std::string_view table_suffix = "/table";
constexpr std::size_t word_bytes = sizeof(std::uint64_t);

ElementType table_type(std::size_t dimensions) {
  return ElementType::compound(
      (patch_row::shape + dimensions) * word_bytes,
      {{"key", Scalar::uint64, patch_row::key * word_bytes},
       {"offset", Scalar::uint64, patch_row::offset * word_bytes},
       {"shape", Scalar::uint64, patch_row::shape * word_bytes, dimensions}});
}

StoredName pair_up(std::span<const SpecPtr> arrays, std::size_t data) {
  const ArraySpec& spec = *arrays[data];
  const std::string name = spec.name.substr(0, spec.name.size() - data_suffix.size());
  const std::string wanted = name + std::string(table_suffix);
  const auto table = std::ranges::lower_bound(
      arrays, wanted, {}, [](const SpecPtr& array) -> const std::string& { return array->name; });
  if (table != arrays.end() && (*table)->name == wanted && (*table)->has(keyed) &&
      (*table)->row_elements == 1 && spec.row_elements == 1) {
    for (std::size_t dimensions = 1; dimensions <= limits::patch_dimensions; ++dimensions) {
      if ((*table)->type != table_type(dimensions)) continue;
      return {make_patch_spec(name, spec.type, spec.options, {dimensions}), data,
              static_cast<std::size_t>(table - arrays.begin())};
    }
  }
  fail(ErrorCode::damaged, at_array(spec.name), "these patches have no table");
}

}  // namespace

SpecPtr patch_data_spec(const ArraySpec& set) {
  return make_spec(set.name + std::string(data_suffix), set.type, set.options);
}

SpecPtr patch_table_spec(const ArraySpec& set) {
  return make_spec(set.name + std::string(table_suffix), table_type(set.patches.dimensions),
                   {.layout = set.options.layout, .flags = keyed});
}

std::vector<StoredName> stored_names(std::span<const SpecPtr> arrays) {
  std::vector<StoredName> names;
  std::size_t used = 0;
  for (std::size_t at = 0; at < arrays.size(); ++at) {
    if (!arrays[at]->has(keyed)) {
      names.push_back({arrays[at], at});
      ++used;
    } else if (arrays[at]->name.ends_with(data_suffix)) {
      names.push_back(pair_up(arrays, at));
      used += 2;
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
