#include <algorithm>

#include "base/fail.hpp"
#include "belay/patches.hpp"

namespace belay {
namespace {

std::uint64_t checked_product(std::uint64_t a, std::uint64_t b, const Shape& shape) {
  std::uint64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || std::max(b, product) > limits::array_bytes) {
    detail::fail(ErrorCode::limit_exceeded, "a patch of {} elements is negative or past the limit",
                 to_string(shape));
  }
  return product;
}

}  // namespace

Shape::Shape(std::span<const std::uint64_t> extents) : dimensions_(extents.size()) {
  if (dimensions_ > limits::patch_dimensions) {
    detail::fail(ErrorCode::limit_exceeded, "{} dimensions are past the limit of {} for a patch",
                 dimensions_, limits::patch_dimensions);
  }
  std::ranges::copy(extents, extents_.begin());
}

std::uint64_t Shape::elements() const {
  std::uint64_t product = 1;
  for (const std::uint64_t extent : extents()) product = checked_product(product, extent, *this);
  return product;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::uint64_t extent : shape.extents()) {
    text += fmt::format("{}{}", text.empty() ? "" : " x ", static_cast<std::int64_t>(extent));
  }
  return text.empty() ? "no dimensions" : text;
}

detail::Interior detail::place_interior(const Shape& shape, const Shape& ghosts) {
  if (ghosts.dimensions() != 0 && ghosts.dimensions() != shape.dimensions()) {
    fail(ErrorCode::invalid_argument, "a patch of {} cannot have ghost cells of {}",
         to_string(shape), to_string(ghosts));
  }
  std::array<std::uint64_t, limits::patch_dimensions> strides{};
  std::uint64_t first = 0;
  std::uint64_t elements = 1;
  for (std::size_t dimension = shape.dimensions(); dimension-- > 0;) {
    const std::uint64_t outer =
        checked_product(1, shape[dimension], shape) + checked_product(2, ghosts[dimension], ghosts);
    strides[dimension] = elements;
    first += ghosts[dimension] * elements;
    elements = checked_product(elements, outer, shape);
  }
  return {Shape(std::span(strides).first(shape.dimensions())), first, elements};
}

}  // namespace belay
