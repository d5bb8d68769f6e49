#pragma once

#include <cstdint>

namespace clamr {

/// A row on this rank: first its own cells, then ghosts.
using Index = std::int32_t;
inline constexpr Index no_cell = -1;

inline constexpr int max_coarse_cells = 1 << 16;
inline constexpr int max_levels = 14;
inline constexpr std::uint64_t max_cells_per_rank = std::uint64_t{1} << 28;

/// A place on the Z-order curve through the finest cells. Keys outside the grid are not used.
using Key = std::uint64_t;

/// A square of side 2^-level, with 0 <= i, j < N * 2^level.
struct Cell {
  std::int32_t level = 0;
  std::int32_t i = 0;
  std::int32_t j = 0;

  [[nodiscard]] Cell parent() const { return {level - 1, i >> 1, j >> 1}; }
  /// In the curve's order.
  [[nodiscard]] Cell child(int which) const {
    return {level + 1, 2 * i + (which & 1), 2 * j + (which >> 1)};
  }
  [[nodiscard]] bool is_later_child() const { return level > 0 && ((i | j) & 1) != 0; }
  [[nodiscard]] double width() const { return 1.0 / (1 << level); }
  bool operator==(const Cell&) const = default;
};

/// N x N coarse cells of size 1, each of which may be halved `levels` times.
struct Grid {
  std::int32_t n = 0;
  std::int32_t levels = 0;

  [[nodiscard]] bool contains(const Cell& cell) const {
    const std::int32_t across = n << cell.level;
    return cell.i >= 0 && cell.j >= 0 && cell.i < across && cell.j < across;
  }
  /// The first of the keys that `cell` covers.
  [[nodiscard]] Key key(const Cell& cell) const {
    return (spread(cell.i) | spread(cell.j) << 1) * keys_in(cell);
  }
  [[nodiscard]] Key keys_in(const Cell& cell) const { return Key{1} << 2 * (levels - cell.level); }

 private:
  static Key spread(Key bits) {
    bits = (bits | bits << 16) & 0x0000ffff0000ffff;
    bits = (bits | bits << 8) & 0x00ff00ff00ff00ff;
    bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0f;
    bits = (bits | bits << 2) & 0x3333333333333333;
    return (bits | bits << 1) & 0x5555555555555555;
  }
};

}  // namespace clamr
