#pragma once

#include <span>
#include <vector>

#include "base/manifest.hpp"
#include "disk/native/layout.hpp"

namespace belay::detail {

/// Some blocks in a row, ready to be stored. Their records have no offsets yet.
struct Piece {
  std::span<const BlockRecord> records;
  std::span<const std::byte> data;
};

/// Takes pieces from a snapshot, verifies them against its checksums, and compresses them.
class PieceEncoder {
 public:
  explicit PieceEncoder(Compression compression) : compression_(compression) {}

  /// `offset` is a multiple of block_bytes. The result is good until the next call.
  Piece encode(const SnapshotView& view, std::size_t array, std::uint64_t offset,
               std::size_t length);

 private:
  std::span<const std::byte> pack(std::span<const std::byte> raw, std::size_t element_bytes);

  Compression compression_;
  std::vector<std::byte> staging_;
  std::vector<std::byte> packed_;
  std::vector<BlockRecord> records_;
};

}  // namespace belay::detail
