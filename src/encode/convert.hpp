#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "belay/element_type.hpp"

namespace belay::detail {

/// Whether both are numbers, or both are structs that have a field in common and whose common
/// fields have the same counts.
bool can_convert(const ElementType& from, const ElementType& to);

/// Fields that only `to` has become zero. Floating-point results are rounded. Returns the index of
/// an element that does not fit: out of range, or not whole for an integer.
std::optional<std::uint64_t> convert(const ElementType& from, const std::byte* source,
                                     const ElementType& to, std::byte* destination,
                                     std::uint64_t elements);

}  // namespace belay::detail
