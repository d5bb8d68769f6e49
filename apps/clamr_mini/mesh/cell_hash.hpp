#pragma once

#include <array>

#include "mesh/scratch.hpp"
#include "mesh/views.hpp"

namespace clamr {

/// Finds this rank's cells by position. A hash table leads to tiles of 8 x 8 cells of one level,
/// and only tiles that hold a cell exist, so memory grows with the cells and not with the grid.
/// Each tile has a rim that repeats its neighbours' edges: most searches need no hashing at all.
class CellHash {
 public:
  explicit CellHash(belay::Registry& registry);

  void build(ConstCells cells, Index count);

  /// The row of `cell`, or no_cell.
  [[nodiscard]] Index find(const Cell& cell) const {
    const std::uint32_t tile = find_tile(tile_key(cell));
    return tile == no_tile ? no_cell : slots_[slot_in(tile, cell)];
  }
  /// The rows of the cells of the same level around a row, by side, or no_cell.
  [[nodiscard]] std::array<Index, sides> around(Index row) const {
    const Index* slot = &slots_[slot_of_[row]];
    return {slot[-1], slot[1], slot[-pitch], slot[pitch]};
  }

 private:
  static constexpr int tile_bits = 3;
  static constexpr int tile_side = 1 << tile_bits;
  static constexpr int pitch = tile_side + 2;
  static constexpr std::uint32_t tile_slots = pitch * pitch;
  static constexpr std::uint32_t no_tile = UINT32_MAX;
  static constexpr std::uint64_t tile_row = std::uint64_t{1} << 28;

  static std::uint64_t tile_key(const Cell& cell) {
    return (static_cast<std::uint64_t>(cell.level) * tile_row + (cell.j >> tile_bits)) * tile_row +
           (cell.i >> tile_bits);
  }
  static std::uint32_t slot_in(std::uint32_t tile, const Cell& cell) {
    return tile * tile_slots + (cell.j % tile_side + 1) * pitch + cell.i % tile_side + 1;
  }
  /// The bucket that has this key's tile, or the empty one where it belongs.
  [[nodiscard]] std::size_t bucket_for(std::uint64_t key) const {
    const std::size_t mask = buckets_.size() - 1;
    std::size_t at = (key * 0x9e3779b97f4a7c15) >> hash_shift_;
    while (buckets_[at] != no_tile && tile_keys_[buckets_[at]] != key) at = (at + 1) & mask;
    return at;
  }
  [[nodiscard]] std::uint32_t find_tile(std::uint64_t key) const {
    return buckets_[bucket_for(key)];
  }
  std::uint32_t find_or_add_tile(std::uint64_t key);
  void rehash(std::size_t expected_tiles);
  void fill_rims();

  Scratch<std::uint32_t> buckets_;
  Scratch<std::uint64_t> tile_keys_;
  Scratch<Index> slots_;
  Scratch<std::uint32_t> slot_of_;
  int hash_shift_ = 0;
};

}  // namespace clamr
