#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "belay/limits.hpp"

namespace belay::detail {

/// The slowest first, counted from the domain's first cell. Dimensions that a field lacks come
/// last, and have one cell.
using Coordinates = std::array<std::uint64_t, limits::field_dimensions>;
inline constexpr std::size_t region_axes = limits::field_dimensions;

/// The cells from `low` up to, but without, `high`.
struct Region {
  Coordinates low{};
  Coordinates high{1, 1, 1, 1, 1};

  [[nodiscard]] std::uint64_t extent(std::size_t axis) const { return high[axis] - low[axis]; }
  [[nodiscard]] std::uint64_t cells() const {
    std::uint64_t product = 1;
    for (std::size_t axis = 0; axis < region_axes; ++axis) product *= extent(axis);
    return product;
  }
  [[nodiscard]] Coordinates last() const {
    Coordinates cell = high;
    for (std::uint64_t& index : cell) --index;
    return cell;
  }
  /// Of a cell among the region's own, row by row.
  [[nodiscard]] std::uint64_t place_of(const Coordinates& cell) const {
    std::uint64_t place = 0;
    for (std::size_t axis = 0; axis < region_axes; ++axis)
      place = (place * extent(axis)) + cell[axis] - low[axis];
    return place;
  }
  [[nodiscard]] Coordinates cell_at(std::uint64_t place) const {
    Coordinates cell = low;
    for (std::size_t axis = region_axes; axis-- > 1;) {
      if (extent(axis) == 1) continue;
      cell[axis] += place % extent(axis);
      place /= extent(axis);
    }
    cell[0] += place;
    return cell;
  }

  /// Neither may be empty.
  [[nodiscard]] bool meets(const Region& other) const {
    for (std::size_t axis = 0; axis < region_axes; ++axis) {
      if (low[axis] >= other.high[axis] || other.low[axis] >= high[axis]) return false;
    }
    return true;
  }
  /// Only if they meet.
  [[nodiscard]] Region within(const Region& other) const {
    Region common;
    for (std::size_t axis = 0; axis < region_axes; ++axis) {
      common.low[axis] = std::max(low[axis], other.low[axis]);
      common.high[axis] = std::min(high[axis], other.high[axis]);
    }
    return common;
  }
  void include(const Region& other) {
    for (std::size_t axis = 0; axis < region_axes; ++axis) {
      low[axis] = std::min(low[axis], other.low[axis]);
      high[axis] = std::max(high[axis], other.high[axis]);
    }
  }
  bool operator==(const Region&) const = default;
};

inline Region region_between(const Coordinates& first, Coordinates last) {
  for (std::uint64_t& index : last) ++index;
  return {first, last};
}

/// Steps to the next cell of the region, in which only the first `axes` move. False after the last.
inline bool advance(Coordinates& cell, const Region& region, std::size_t axes = region_axes) {
  for (std::size_t axis = axes; axis-- > 0; cell[axis] = region.low[axis]) {
    if (++cell[axis] < region.high[axis]) return true;
  }
  return false;
}

}  // namespace belay::detail
