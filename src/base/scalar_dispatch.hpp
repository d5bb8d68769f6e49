#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "belay/element_type.hpp"

namespace belay::detail {

/// Calls `visit` with a zero of the C++ type of `scalar`. Bytes count as uint8.
/// Constexpr, so that kernels can call it too.
template <class Visit>
constexpr decltype(auto) with_scalar(Scalar scalar, Visit&& visit) {
  switch (scalar) {
    case Scalar::int8:
      return visit(std::int8_t{});
    case Scalar::int16:
      return visit(std::int16_t{});
    case Scalar::uint16:
      return visit(std::uint16_t{});
    case Scalar::int32:
      return visit(std::int32_t{});
    case Scalar::uint32:
      return visit(std::uint32_t{});
    case Scalar::int64:
      return visit(std::int64_t{});
    case Scalar::uint64:
      return visit(std::uint64_t{});
    case Scalar::float32:
      return visit(float{});
    case Scalar::float64:
      return visit(double{});
    default:
      return visit(std::uint8_t{});
  }
}

/// For numbers that may be unaligned.
template <class T>
T load_scalar(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store_scalar(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

}  // namespace belay::detail
