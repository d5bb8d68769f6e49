#pragma once

#include <cstddef>
#include <cstdint>

namespace belay::detail {

/// The bytes from a patch's first element to this one. Constexpr, so that kernels can call it too.
constexpr std::uint64_t strided_offset(std::uint64_t element, const std::uint64_t* extents,
                                       const std::uint64_t* strides, std::size_t dimensions) {
  std::uint64_t offset = 0;
  for (std::size_t dimension = dimensions - 1; dimension > 0; --dimension) {
    offset += element % extents[dimension] * strides[dimension];
    element /= extents[dimension];
  }
  return offset + (element * strides[0]);
}

}  // namespace belay::detail
