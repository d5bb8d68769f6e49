#pragma once

// Files compiled for other instruction sets include this. It must define no function, or the
// linker could pick their copy of it for a processor that cannot run it.

#include <cstddef>
#include <cstdint>

namespace belay {
class ExactSum;
}

namespace belay::detail {

/// The numbers that a kernel can check while it copies.
enum class Lane : std::uint8_t { none, float32, float64, int32 };

/// Elements that lie within a larger array.
struct StridedBytes {
  std::byte* data;  ///< The first of them.
  const std::uint64_t* extents;
  const std::uint64_t* strides;  ///< In bytes.
  std::size_t dimensions;
  std::size_t element_bytes;
  std::uint64_t offset = 0;         ///< Where to begin, in their bytes as if those lay in a row.
  const std::byte* next = nullptr;  ///< Where the work will go on after their last.
};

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
  const StridedBytes* strided = nullptr;  ///< In place of `source` and `next`.
  ExactSum* sum = nullptr;                ///< Gets the block's doubles, each times `weight`.
  double weight = 1;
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

/// Copies `bytes` from a row to their places.
using ScatterKernel = void (*)(const std::byte* source, std::size_t bytes, const StridedBytes& to,
                               bool streaming);

void scatter_baseline(const std::byte* source, std::size_t bytes, const StridedBytes& to,
                      bool streaming);
void scatter_avx2(const std::byte* source, std::size_t bytes, const StridedBytes& to,
                  bool streaming);

/// ExactSum::add, whose header defines functions.
void add_term(ExactSum& sum, double term);

PairResult run_pair_baseline(const BlockTask& first, const BlockTask& second);
PairResult run_pair_avx2(const BlockTask& first, const BlockTask& second);
BlockResult run_block_baseline(const BlockTask& task);
BlockResult run_block_avx2(const BlockTask& task);

}  // namespace belay::detail
