#include "mesh/cell_hash.hpp"

#include <algorithm>
#include <belay/error.hpp>
#include <bit>

namespace clamr {

CellHash::CellHash(belay::Registry& registry)
    : buckets_(registry, "hash/buckets"),
      tile_keys_(registry, "hash/tile_keys"),
      slots_(registry, "hash/slots"),
      slot_of_(registry, "hash/slot_of") {}

void CellHash::build(ConstCells cells, Index count) {
  const std::size_t former_tiles = tile_keys_.size();
  tile_keys_.clear();
  slots_.clear();
  rehash(former_tiles);
  std::uint32_t* slot_of = slot_of_.make_room(count);

  // The curve finishes a tile before it begins another of the same level.
  std::array<std::uint64_t, max_levels + 1> current_key{};
  std::array<std::uint32_t, max_levels + 1> current_tile{};
  current_key.fill(UINT64_MAX);
  for (Index row = 0; row < count; ++row) {
    const Cell cell = cells[row];
    const std::uint64_t key = tile_key(cell);
    if (key != current_key[cell.level]) {
      current_key[cell.level] = key;
      current_tile[cell.level] = find_or_add_tile(key);
    }
    const std::uint32_t slot = slot_in(current_tile[cell.level], cell);
    slot_of[row] = slot;
    slots_[slot] = row;
  }
  fill_rims();
}

std::uint32_t CellHash::find_or_add_tile(std::uint64_t key) {
  if (2 * tile_keys_.size() >= buckets_.size()) rehash(tile_keys_.size());
  std::uint32_t& bucket = buckets_[bucket_for(key)];
  if (bucket != no_tile) return bucket;
  if (tile_keys_.size() >= UINT32_MAX / tile_slots) {
    throw belay::Error(belay::ErrorCode::limit_exceeded,
                       "too many scattered cells on one rank; use more ranks");
  }
  tile_keys_.push_back(key);
  slots_.resize(slots_.size() + tile_slots, no_cell);
  bucket = static_cast<std::uint32_t>(tile_keys_.size() - 1);
  return bucket;
}

void CellHash::rehash(std::size_t expected_tiles) {
  buckets_.assign(std::bit_ceil(4 * expected_tiles + 16), no_tile);
  hash_shift_ = 64 - std::countr_zero(buckets_.size());
  for (std::uint32_t tile = 0; tile < tile_keys_.size(); ++tile) {
    buckets_[bucket_for(tile_keys_[tile])] = tile;
  }
}

void CellHash::fill_rims() {
  const auto join = [&](std::size_t low_tile, std::size_t high_tile, int normal, int along) {
    if (high_tile == no_tile) return;
    Index* low = &slots_[low_tile * tile_slots];
    Index* high = &slots_[high_tile * tile_slots];
    for (int at = along; at <= tile_side * along; at += along) {
      low[at + (tile_side + 1) * normal] = high[at + normal];
      high[at] = low[at + tile_side * normal];
    }
  };
  for (std::size_t tile = 0; tile < tile_keys_.size(); ++tile) {
    join(tile, find_tile(tile_keys_[tile] + 1), 1, pitch);
    join(tile, find_tile(tile_keys_[tile] + tile_row), pitch, 1);
  }
}

}  // namespace clamr
