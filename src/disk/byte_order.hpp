#pragma once

#include <cstddef>
#include <span>

#include "belay/element_type.hpp"

namespace belay::detail {

/// Reverses the bytes of every number in whole elements. Padding and opaque bytes stay.
void swap_byte_order(const ElementType& type, std::span<std::byte> elements);

}  // namespace belay::detail
