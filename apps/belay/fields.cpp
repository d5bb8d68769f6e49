#include "fields.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace belay::tool {
namespace {

constexpr std::string_view data_suffix = "/data";

// Per dimension, the slowest first: its extent, its first index and whether it is nodal.
std::vector<std::array<std::int64_t, 3>> axes_of(const FieldOptions& field) {
  std::vector<std::array<std::int64_t, 3>> axes;
  axes.reserve(field.domain.dimensions());
  for (std::size_t at = 0; at < field.domain.dimensions(); ++at) {
    axes.push_back({static_cast<std::int64_t>(field.domain[at]), field.first_cell[at],
                    !field.nodal.empty() && field.nodal[at] ? 1 : 0});
  }
  if (field.column_major) std::ranges::reverse(axes);
  return axes;
}

std::vector<std::string> component_names(const FieldOptions& field) {
  std::vector<std::string> names;
  names.reserve(field.components.size());
  for (const FieldComponent& component : field.components) names.push_back(component.name);
  return names;
}

}  // namespace

bool is_shown(const StoredArray& array) {
  return !array.field || array.name.ends_with(data_suffix);
}

std::string shown_name(const StoredArray& array, bool of_patches) {
  const bool is_cut = array.name.ends_with(data_suffix) &&
                      (array.field || (of_patches && array.options.flags.has(keyed)));
  return array.name.substr(0, array.name.size() - (is_cut ? data_suffix.size() : 0));
}

std::size_t lanes_of(const StoredArray& array) {
  return array.field && array.field->interleaved ? array.field->components.size() : 1;
}

CellIndex cell_at(const FieldOptions& field, std::uint64_t place) {
  const auto axes = axes_of(field);
  std::vector<std::int64_t> indices(axes.size());
  for (std::size_t axis = axes.size(); axis-- > 0; place /= axes[axis][0])
    indices[axis] = axes[axis][1] + static_cast<std::int64_t>(place % axes[axis][0]);
  if (field.column_major) std::ranges::reverse(indices);
  return CellIndex(indices);
}

bool lie_alike(const FieldOptions& one, const FieldOptions& other) {
  return axes_of(one) == axes_of(other) && one.interleaved == other.interleaved &&
         component_names(one) == component_names(other);
}

Json json_of(const FieldOptions& field) {
  return {{"domain", field.domain.extents()},
          {"first_cell", cell_at(field, 0).indices()},
          {"components", component_names(field)},
          {"interleaved", field.interleaved},
          {"column_major", field.column_major},
          {"has_gaps", field.has_gaps},
          {"nodal", field.nodal},
          {"level", field.level},
          {"cell_size", field.cell_size},
          {"lower_corner", field.lower_corner}};
}

std::string kind_of_field(const StoredArray& array) {
  const FieldOptions& field = *array.field;
  std::string text = fmt::format("{} field [{}] from {}", to_string(array.type),
                                 to_string(field.domain), to_string(cell_at(field, 0)));
  if (std::ranges::count(field.nodal, true) != 0)
    text += fmt::format(", nodal {}", Json(field.nodal).dump());
  if (field.components.empty()) return text;
  return fmt::format("{}{} of {}", text, field.interleaved ? ", interleaved," : "",
                     fmt::join(component_names(field), ", "));
}

}  // namespace belay::tool
