// Fields and patches for the Fortran module, which describes a box by its whole array.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "bindings/fortran/module_calls.h"
#include "bindings/fortran/shaped_registry.hpp"

namespace belay::fortran {

using ArrayBox = belay_array_box;

struct BoundBox {
  FieldOptions field;
  ArrayBox box;
};

namespace {

FieldOptions options_from(int dimensions, const std::int64_t* domain, int flags,
                          const char* details) {
  const std::vector<std::int64_t> ones(std::clamp<int>(dimensions, 0, limits::field_dimensions), 1);
  FieldOptions field = c::field_options_from(dimensions, domain, flags, details,
                                             {.first_cell = CellIndex(ones), .column_major = true});
  if (!field.column_major) c::refuse("a field in Fortran is column-major");
  return field;
}

std::size_t component_dimension(const FieldOptions& field) {
  return field.interleaved ? 0 : field.domain.dimensions();
}

void require_array(const ArrayBox& array, int type) {
  if (array.rank == 0) c::refuse("the array of a box is not allocated");
  if (array.type != type)
    c::refuse("the array of a box is of another type than the name was bound with");
}

std::int64_t interior_extent(const ArrayBox& array, std::size_t dimension) {
  const std::int64_t extent = array.extents[dimension] - (std::int64_t{2} * array.ghosts);
  if (extent >= 0) return extent;
  c::refuse(fmt::format("an extent of {} has no room for {} ghost cells at both ends",
                        array.extents[dimension], array.ghosts));
}

// In C, all bits zero would stand for 1.
double weight_of(const ArrayBox& array) {
  return std::bit_cast<std::uint64_t>(array.weight) == 0 ? -0.0 : array.weight;
}

void add_array(belay_boxes& boxes, int type, const ArrayBox& array) {
  if (boxes.field == nullptr) c::refuse("it is no field, so it takes patches and not boxes");
  const FieldOptions& field = *boxes.field;
  const std::size_t dimensions = field.domain.dimensions();
  const bool has_components = !field.components.empty();
  require_array(array, type);
  if (std::cmp_not_equal(array.dimensions, dimensions) ||
      std::cmp_not_equal(array.rank, dimensions + (has_components ? 1 : 0))) {
    c::refuse(
        fmt::format("an array of rank {} with an origin of {} indices does not fit a domain of {} "
                    "dimensions with {} components",
                    array.rank, array.dimensions, dimensions, field.components.size()));
  }
  if (std::ranges::count(std::span(array.extents).first(array.rank), 0) != 0) return;
  if (const auto count = has_components ? array.extents[component_dimension(field)] : 0;
      std::cmp_not_equal(count, field.components.size()))
    c::refuse(fmt::format("an array has {} components, and the field {}", count,
                          field.components.size()));
  belay_box box{};
  for (std::size_t axis = 0; axis < dimensions; ++axis) {
    const std::size_t dimension = axis + (has_components && field.interleaved ? 1 : 0);
    box.origin[axis] = array.origin[axis];
    box.shape[axis] = interior_extent(array, dimension);
    box.ghosts[axis] = array.ghosts;
    box.strides[axis] = array.strides[dimension];
  }
  if (has_components) box.strides[dimensions] = array.strides[component_dimension(field)];
  box.data = array.data;
  box.weight = weight_of(array);
  c::add_box(boxes, box);
}

}  // namespace

extern "C" {

BELAY_API int belay_fortran_bind_field(belay_registry* registry, const char* name, int dimensions,
                                       const std::int64_t* domain, const ArrayBox* box, int flags,
                                       const char* details) {
  return on_array(registry, name, [&](ShapedRegistry& shaped) {
    FieldOptions field = options_from(dimensions, domain, flags, details);
    if (field.components.empty() && box->rank == dimensions + 1) {
      const auto count = std::min<std::uint64_t>(box->extents[component_dimension(field)],
                                                 limits::field_components + 1);
      while (field.components.size() < count)
        field.components.push_back({std::to_string(field.components.size() + 1)});
    }
    std::weak_ptr<BoundBox>& known = shaped.boxes[name];
    if (const auto bound = known.lock();
        bound && bound->field == field && bound->box.type == box->type) {
      bound->box = *box;
      return;
    }
    const auto bound = std::make_shared<BoundBox>(BoundBox{field, *box});
    c::bind_boxes(
        shaped.state, name, box->type, field,
        [bound](belay_boxes& boxes) { add_array(boxes, bound->box.type, bound->box); }, nullptr,
        nullptr);
    known = bound;
  });
}

BELAY_API int belay_fortran_bind_boxes(belay_registry* registry, const char* name, int type,
                                       int dimensions, const std::int64_t* domain,
                                       belay_list_function list, belay_allocate_function allocate,
                                       void* context, int flags, const char* details) {
  return on_array(registry, name, [&](ShapedRegistry& shaped) {
    c::bind_boxes(
        shaped.state, name, type, options_from(dimensions, domain, flags, details),
        [=](belay_boxes& boxes) { list(&boxes, context); }, allocate, context);
  });
}

BELAY_API void belay_fortran_add_box(belay_boxes* boxes, int type, const ArrayBox* box) {
  std::ignore = c::add_guarded(boxes, [&] { add_array(*boxes, type, *box); });
}

BELAY_API void belay_fortran_add_patch(belay_boxes* list, int type, std::uint64_t key,
                                       const ArrayBox* box, std::uint64_t version) {
  std::ignore = c::add_guarded(list, [&] {
    require_array(*box, type);
    if (list->patches != nullptr && std::cmp_not_equal(box->rank, list->patch_dimensions))
      c::refuse(
          fmt::format("patch {} has rank {}, not {}", key, box->rank, list->patch_dimensions));
    belay_patch patch{key, {}, box->data, {}, {}, version, weight_of(*box)};
    for (int dimension = 0; dimension < box->rank; ++dimension) {
      const int at = box->rank - 1 - dimension;
      patch.shape[at] = interior_extent(*box, dimension);
      patch.ghosts[at] = box->ghosts;
      patch.strides[at] = box->strides[dimension];
    }
    c::add_patch(*list, patch);
  });
}

}  // extern "C"

}  // namespace belay::fortran
