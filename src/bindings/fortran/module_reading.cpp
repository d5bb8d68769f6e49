// Reads a checkpoint into Fortran's arrays.

#include <fmt/format.h>

#include <algorithm>

#include "bindings/c/checkpoint_handle.hpp"
#include "bindings/fortran/module_calls.h"
#include "bindings/fortran/shaped_registry.hpp"

namespace belay::fortran {
namespace {

using Indices = std::vector<std::int64_t>;

bool has_reverse_order(const belay_stored& stored) { return stored.column_major == 0; }

Indices in_order_of(const belay_stored& stored, Indices indices) {
  if (has_reverse_order(stored)) std::ranges::reverse(indices);
  return indices;
}

[[noreturn]] void refuse_shape(const Indices& shape, const std::string& wanted) {
  throw Error(ErrorCode::size_mismatch, fmt::format("it needs an array of {}, not of shape [{}]",
                                                    wanted, fmt::join(shape, ", ")));
}

// Returns the first row.
std::uint64_t place_rows(const belay_stored& stored, const Indices& shape, const Indices& first) {
  if (first.size() > 1 || (first.size() == 1 && first[0] < 1))
    c::refuse("`first` is the one number of a row, from 1");
  Indices wanted = in_order_of(stored, {stored.shape, stored.shape + stored.dimensions});
  const Indices given = shape.empty() ? Indices{1} : shape;
  if (!first.empty()) wanted.back() = given.back();
  if (given != wanted) refuse_shape(shape, fmt::format("shape [{}]", fmt::join(wanted, ", ")));
  return first.empty() ? 0 : first[0] - 1;
}

// Returns the origin, and leaves the box's shape in `shape`, both in the field's order.
Indices place_box(const belay_stored& stored, Indices& shape, const Indices& first) {
  const bool has_components = stored.component_count != 0;
  if (std::ssize(shape) != stored.dimensions + (has_components ? 1 : 0))
    refuse_shape(shape, fmt::format("rank {}", stored.dimensions + (has_components ? 1 : 0)));
  if (has_components) {
    const auto components = stored.interleaved != 0 ? shape.begin() : shape.end() - 1;
    if (std::cmp_not_equal(*components, stored.component_count))
      refuse_shape(shape, fmt::format("{} components", stored.component_count));
    shape.erase(components);
  }
  if (first.empty() &&
      !std::ranges::equal(in_order_of(stored, shape), std::span(stored.shape, stored.dimensions)))
    refuse_shape(shape, "the whole domain, unless `first` is given");
  shape = in_order_of(stored, shape);
  if (first.empty()) return {stored.first_cell, stored.first_cell + stored.dimensions};
  if (first.size() != shape.size()) c::refuse("`first` needs an index for each dimension");
  return in_order_of(stored, first);
}

void require_shape_of_patch(belay_checkpoint& checkpoint, const std::string& name,
                            std::uint64_t key, const Indices& shape) {
  if (!checkpoint.file) return;
  auto& shapes = checkpoint.patch_shapes[name];
  if (shapes.empty()) {
    for (const PatchInfo& patch : checkpoint.file->patches(name))
      shapes.emplace(patch.key, patch.shape);
  }
  const auto found = shapes.find(key);
  if (found == shapes.end()) return;
  const Indices wanted(found->second.extents().rbegin(), found->second.extents().rend());
  if (shape != wanted) refuse_shape(shape, fmt::format("shape [{}]", fmt::join(wanted, ", ")));
}

}  // namespace

extern "C" {

BELAY_API int belay_fortran_read(belay_checkpoint* checkpoint, const char* name, int type, int rank,
                                 const std::int64_t* shape, void* data, int first_count,
                                 const std::int64_t* first, int has_key, std::uint64_t key) {
  int result = BELAY_OK;
  const int refusal = c::guarded([&] {
    c::naming(name, [&] {
      const belay_stored& stored =
          c::not_null(checkpoint, "the checkpoint")->listing.find(name).stored;
      if (stored.type != type)
        throw Error(ErrorCode::type_mismatch,
                    "it holds another type than " + to_string(c::type_from(type)));
      if ((has_key != 0) != (stored.kind == BELAY_KIND_PATCHES))
        c::refuse("patches are read with `key`, and nothing else is");
      Indices extents(shape, shape + rank);
      const Indices from(first, first + first_count);
      const std::size_t bytes = elements_of({shape, shape + rank}) * stored.element_bytes;
      if (stored.kind == BELAY_KIND_PATCHES) {
        require_shape_of_patch(*checkpoint, name, key, extents);
        result = belay_read_patch(checkpoint, name, key, data, bytes);
      } else if (stored.kind == BELAY_KIND_FIELD) {
        const Indices origin = place_box(stored, extents, from);
        result = belay_read_box(checkpoint, name, origin.data(), extents.data(),
                                BELAY_ALL_COMPONENTS, data, bytes, nullptr);
      } else {
        result = belay_read_rows(checkpoint, name, place_rows(stored, extents, from), data, bytes);
      }
    });
  });
  return refusal != BELAY_OK ? refusal : result;
}

BELAY_API int belay_fortran_stored_order(belay_checkpoint* checkpoint, const char* name,
                                         int* dimensions, int* is_reversed) {
  return c::guarded([&] {
    const belay_stored& stored =
        c::not_null(checkpoint, "the checkpoint")->listing.find(name).stored;
    *dimensions = stored.dimensions;
    *is_reversed = has_reverse_order(stored) ? 1 : 0;
  });
}

}  // extern "C"
}  // namespace belay::fortran
