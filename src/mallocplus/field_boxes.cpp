// Lists the boxes of a field as patches.

#include "base/fail.hpp"
#include "base/field_spec.hpp"

namespace belay {
namespace {

using detail::fail;
using detail::FieldSpec;
using Strides = std::array<std::uint64_t, limits::patch_dimensions>;

std::uint64_t within_limit(std::uint64_t a, std::uint64_t b, const FieldBox<void>& box) {
  std::uint64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product) && std::max(b, product) <= limits::array_bytes)
    return product;
  fail(
      ErrorCode::limit_exceeded,
      "the box of {} at {} has a shape, ghost cells or strides that are negative or past the limit",
      to_string(box.shape), to_string(box.origin));
}

std::uint64_t ghosts_of(const FieldSpec& field, const FieldBox<void>& box, std::size_t axis) {
  return within_limit(1, box.ghosts[box.ghosts.dimensions() == 1 ? 0 : field.as_given(axis)], box);
}

// In the order of the patch's dimensions.
Strides strides_of(const FieldSpec& field, const FieldBox<void>& box) {
  const bool is_given = box.strides.dimensions() != 0;
  Strides strides{};
  std::uint64_t elements = field.lanes();
  for (std::size_t axis = field.dimensions(); axis-- > 0;) {
    const std::size_t given = field.as_given(axis);
    strides[field.first_axis() + axis] = is_given ? box.strides[given] : elements;
    elements = within_limit(elements, box.shape[given] + (2 * ghosts_of(field, box, axis)), box);
  }
  if (field.options().components.empty()) return strides;
  const bool is_interleaved = field.options().interleaved;
  strides[is_interleaved ? field.dimensions() : 0] = is_given ? box.strides[field.dimensions()]
                                                     : is_interleaved ? 1
                                                                      : elements;
  return strides;
}

}  // namespace

void AnyFieldBoxes::add(const FieldBox<void>& box) {
  const FieldSpec& field = *field_;
  const std::optional<detail::Region> region = field.place(box.origin, box.shape);
  if (!region) return;
  if (box.ghosts.dimensions() > 1 && box.ghosts.dimensions() != field.dimensions()) {
    fail(ErrorCode::invalid_argument, "{} cannot have ghost cells of {}", field.describe(*region),
         to_string(box.ghosts));
  }
  const bool has_strides = box.strides.dimensions() != 0;
  if (has_strides && (box.strides.dimensions() != field.patch_dimensions() ||
                      std::ranges::count(box.strides.extents(), 0) != 0)) {
    fail(ErrorCode::invalid_argument, "{} needs {} strides above 0, not {}",
         field.describe(*region), field.patch_dimensions(), to_string(box.strides));
  }
  const Strides strides = strides_of(field, box);
  std::uint64_t first = 0;
  for (std::size_t axis = 0; axis < field.dimensions(); ++axis)
    first += within_limit(ghosts_of(field, box, axis), strides[field.first_axis() + axis], box);
  auto* const data = static_cast<std::byte*>(box.data);
  const PatchInfo patch = field.patch_of(*region);
  patches_->add(
      {patch.key, patch.shape, data != nullptr ? data + (first * element_bytes_) : nullptr,
       Shape(std::span(strides).first(field.patch_dimensions())), box.version, box.weight});
}

}  // namespace belay
