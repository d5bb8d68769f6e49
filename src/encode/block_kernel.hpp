#pragma once

// Files compiled for other instruction sets include this. It must define no function, or the
// linker could pick their copy of it for a processor that cannot run it.

#include <cstddef>
#include <cstdint>

namespace belay::detail {

/// The numbers that a kernel can check while it copies.
enum class Lane : std::uint8_t { none, float32, float64, int32 };

/// What to do with one block, in one pass over it.
struct BlockTask {
  const std::byte* source;
  std::byte* destination;  ///< Null: no copy.
  std::size_t bytes;       ///< At most block_bytes.
  bool hash;
  bool streaming;  ///< Write past the cache.
  Lane lane;
  double min;  ///< Both bounds are exact in the lane's type.
  double max;
  const std::byte* next = nullptr;  ///< The source of the next block, unless it follows this one.
};

struct BlockResult {
  /// XXH3-64 of the little-endian XXH3-64 values of the block's 1 KiB pieces. A piece is hashed,
  /// checked and copied while it is in the first cache, and a GPU can hash pieces side by side.
  std::uint64_t checksum;
  bool in_range;
};

using BlockKernel = BlockResult (*)(const BlockTask&);

struct PairResult {
  std::uint64_t first_checksum;
  std::uint64_t second_checksum;
  bool both_in_range;
};

/// Two short blocks side by side, which draws on memory as the halves of a long one do. Both are
/// of the same whole number of KiB and the same range, are hashed, have a `next`, and stream to the
/// start of a cache line.
using PairKernel = PairResult (*)(const BlockTask& first, const BlockTask& second);

PairResult run_pair_baseline(const BlockTask& first, const BlockTask& second);
PairResult run_pair_avx2(const BlockTask& first, const BlockTask& second);
BlockResult run_block_baseline(const BlockTask& task);
BlockResult run_block_avx2(const BlockTask& task);

}  // namespace belay::detail
