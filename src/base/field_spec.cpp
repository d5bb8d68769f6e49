#include "base/field_spec.hpp"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "base/array_spec.hpp"
#include "base/fail.hpp"
#include "base/float_env.hpp"

namespace belay {

CellIndex::CellIndex(std::span<const std::int64_t> indices) : dimensions_(indices.size()) {
  if (dimensions_ > limits::field_dimensions) {
    detail::fail(ErrorCode::limit_exceeded, "{} dimensions are past the limit of {} for a field",
                 dimensions_, limits::field_dimensions);
  }
  std::ranges::copy(indices, indices_.begin());
}

std::string to_string(const CellIndex& cell) {
  return fmt::format("({})", fmt::join(cell.indices(), ", "));
}

namespace detail {

FieldSpec::FieldSpec(FieldOptions options) : options_(std::move(options)) {
  const DefaultFloatEnv float_env;
  options_.flags = {};
  options_.attributes.clear();
  read_domain();
  read_components();
  const auto is_length = [](double size) { return std::isfinite(size) && size > 0; };
  if (!std::ranges::all_of(options_.cell_size, is_length) ||
      !std::ranges::all_of(options_.lower_corner, [](double at) { return std::isfinite(at); })) {
    fail(ErrorCode::invalid_argument, "its cell size must be above 0, and its corner finite");
  }
}

void FieldSpec::read_domain() {
  if (dimensions() == 0) fail(ErrorCode::invalid_argument, "a field needs a domain");
  if (dimensions() > limits::field_dimensions) {
    fail(ErrorCode::limit_exceeded, "a field has at most {} dimensions", limits::field_dimensions);
  }
  for (const auto& [what, count] : {std::pair{"first_cell", options_.first_cell.dimensions()},
                                    {"nodal", options_.nodal.size()},
                                    {"cell_size", options_.cell_size.size()},
                                    {"lower_corner", options_.lower_corner.size()}}) {
    if (count == 0 || count == dimensions()) continue;
    fail(ErrorCode::invalid_argument, "its domain has {} dimensions, but its {} has {}",
         dimensions(), what, count);
  }
  std::uint64_t cells = 1;
  for (std::size_t axis = 0; axis < dimensions(); ++axis) {
    const std::uint64_t extent = options_.domain[as_given(axis)];
    if (static_cast<std::int64_t>(extent) <= 0) {
      fail(ErrorCode::invalid_argument, "its domain of {} has no cells",
           to_string(options_.domain));
    }
    first_indices_[axis] = options_.first_cell[as_given(axis)];
    std::int64_t end = 0;
    if (__builtin_mul_overflow(cells, extent, &cells) || cells > limits::field_cells ||
        __builtin_add_overflow(first_indices_[axis], extent, &end)) {
      fail(ErrorCode::limit_exceeded,
           "its domain of {} is past the limit of 2^63 - 1 cells, or its indices are",
           to_string(options_.domain));
    }
    domain_.high[axis] = extent;
    is_nodal_[axis] = !options_.nodal.empty() && options_.nodal[as_given(axis)];
  }
}

void FieldSpec::read_components() {
  if (options_.components.size() > limits::field_components) {
    fail(ErrorCode::limit_exceeded, "a field has at most {} components", limits::field_components);
  }
  std::set<std::string_view> names;
  for (const auto& [name, checks] : options_.components) {
    validate_label(name, "component");
    if (!names.insert(name).second)
      fail(ErrorCode::duplicate_name, "two of its components are named '{}'", name);
    checks_.push_back(checks.enabled ? checks : options_.checks);
  }
  if (checks_.empty()) {
    checks_.push_back(options_.checks);
    options_.interleaved = false;
  }
  has_mixed_lanes_ = options_.interleaved &&
                     std::ranges::adjacent_find(checks_, std::not_equal_to{}) != checks_.end();
}

std::string FieldSpec::component_name(std::size_t component) const {
  return options_.components.empty() ? "" : options_.components[component].name;
}

CellIndex FieldSpec::index_of(const Coordinates& cell) const {
  std::array<std::int64_t, region_axes> indices{};
  for (std::size_t axis = 0; axis < dimensions(); ++axis)
    indices[as_given(axis)] = first_indices_[axis] + static_cast<std::int64_t>(cell[axis]);
  return CellIndex(std::span(indices).first(dimensions()));
}

BoxInfo FieldSpec::info_of(const Region& box) const {
  Coordinates extents{};
  for (std::size_t axis = 0; axis < dimensions(); ++axis)
    extents[as_given(axis)] = box.extent(axis);
  return {index_of(box.low), Shape(std::span(extents).first(dimensions()))};
}

std::optional<Region> FieldSpec::place(const CellIndex& origin, const Shape& shape) const {
  if (origin.dimensions() != dimensions() || shape.dimensions() != dimensions()) {
    fail(ErrorCode::invalid_argument,
         "the box of {} at {} does not have the {} dimensions of its domain", to_string(shape),
         to_string(origin), dimensions());
  }
  Region box;
  bool is_inside = true;
  for (std::size_t axis = 0; axis < dimensions(); ++axis) {
    const std::uint64_t extent = shape[as_given(axis)];
    if (extent == 0) return std::nullopt;
    is_inside =
        is_inside &&
        !__builtin_sub_overflow(origin[as_given(axis)], first_indices_[axis], &box.low[axis]) &&
        !__builtin_add_overflow(box.low[axis], extent, &box.high[axis]) &&
        box.high[axis] <= domain_.high[axis];
  }
  if (is_inside) return box;
  fail(ErrorCode::invalid_argument, "the box of {} at {} leaves the domain, which is from {} to {}",
       to_string(shape), to_string(origin), to_string(index_of(domain_.low)),
       to_string(index_of(domain_.last())));
}

PatchInfo FieldSpec::patch_of(const Region& box) const {
  std::array<std::uint64_t, limits::patch_dimensions> extents{};
  extents.fill(components());
  for (std::size_t axis = 0; axis < dimensions(); ++axis)
    extents[first_axis() + axis] = box.extent(axis);
  return {domain_.place_of(box.low), Shape(std::span(extents).first(patch_dimensions()))};
}

Region FieldSpec::box_of(std::uint64_t key, std::span<const std::uint64_t> shape) const {
  Region box{domain_.cell_at(key)};
  for (std::size_t axis = 0; axis < dimensions(); ++axis)
    box.high[axis] = box.low[axis] + shape[first_axis() + axis];
  return box;
}

bool FieldSpec::is_box(std::uint64_t key, std::span<const std::uint64_t> shape) const {
  if (key >= domain_.cells()) return false;
  const Region box = box_of(key, shape);
  for (std::size_t axis = 0; axis < dimensions(); ++axis) {
    if (box.high[axis] <= box.low[axis] || box.high[axis] > domain_.high[axis]) return false;
  }
  return options_.components.empty() ||
         (options_.interleaved ? shape.back() : shape.front()) == components();
}

std::string FieldSpec::describe(const Region& box) const {
  const BoxInfo info = info_of(box);
  return fmt::format("the box of {} at {}", to_string(info.shape), to_string(info.origin));
}

bool FieldSpec::stores_like(const FieldSpec& other) const {
  return dimensions() == other.dimensions() && domain_ == other.domain_ &&
         first_indices_ == other.first_indices_ && is_nodal_ == other.is_nodal_ &&
         options_.interleaved == other.options_.interleaved &&
         std::ranges::equal(options_.components, other.options_.components, {},
                            &FieldComponent::name, &FieldComponent::name);
}

std::string FieldSpec::describe() const {
  std::string text = fmt::format("a domain of {} from {}", to_string(options_.domain),
                                 to_string(index_of(domain_.low)));
  if (options_.column_major) text += " in column-major order";
  if (std::ranges::count(is_nodal_, true) != 0) {
    std::vector<std::string_view> centring;
    centring.reserve(options_.nodal.size());
    for (const bool is_nodal : options_.nodal) centring.emplace_back(is_nodal ? "node" : "cell");
    text += fmt::format(", centred ({})", fmt::join(centring, ", "));
  }
  for (std::size_t at = 0; at < options_.components.size(); ++at) {
    const char* lead =
        options_.interleaved ? ", with the interleaved components" : ", with the components";
    text += fmt::format("{} {}", at == 0 ? lead : ",", options_.components[at].name);
  }
  return text;
}

}  // namespace detail
}  // namespace belay
