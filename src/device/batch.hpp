#pragma once

#include <cstddef>
#include <cstdint>

#include "belay/element_type.hpp"
#include "belay/limits.hpp"

// What the kernels are given. Plain data, the same for the GPU and for the tests' stand-in.

namespace belay::detail {

/// XXH3's default secret, whole and cut into the words that its long form uses.
struct HashKeys {
  std::array<std::uint8_t, 192> secret;
  std::array<std::uint64_t, 24> stripe;
  std::array<std::uint64_t, 8> last_stripe;
  std::array<std::uint64_t, 8> merge;
  std::array<std::uint64_t, 8> initial;
};

HashKeys hash_keys();

/// The range for one numeric field of an element. The bounds are the bytes of two such numbers.
struct FieldRange {
  std::uint64_t min;
  std::uint64_t max;
  std::uint32_t offset;
  std::uint32_t count;
  Scalar scalar;
};

/// One array of a batch, of any size and alignment.
struct BatchJob {
  const std::byte* source;
  std::byte* destination;  ///< Null: no copy.
  std::uint64_t bytes;
  std::uint64_t first_block;  ///< Counted through the batch.
  std::uint32_t element_bytes;
  std::uint32_t first_range;
  std::uint32_t ranges;  ///< 0: no check.
  /// float32, float64 or int32 if every word is such a number, and can be checked in passing.
  Scalar uniform;
};

inline constexpr std::uint64_t no_bad_element = UINT64_MAX;

struct BlockFinding {
  std::uint64_t checksum;
  std::uint64_t first_bad_element;  ///< Counted through the array.
};

/// All of its pointers are ones that the device can follow.
struct Batch {
  const HashKeys* keys;
  const BatchJob* jobs;
  const FieldRange* ranges;
  BlockFinding* findings;  ///< One per block.
  std::uint32_t job_count;
  std::uint64_t blocks;
};

/// A piece of a patch that lies within a larger array, and the same bytes in a row.
struct StridedJob {
  std::byte* patch;
  std::byte* row;
  std::uint64_t first_element;
  std::uint32_t bytes;
  std::uint32_t element_bytes;
  std::uint32_t dimensions;
  bool scatters;  ///< From the row to the patch.
  std::array<std::uint64_t, limits::patch_dimensions> extents;
  std::array<std::uint64_t, limits::patch_dimensions> strides;  ///< In bytes.
};

struct StridedBatch {
  const StridedJob* jobs;
  std::uint64_t count;
};

/// Row i of the destination becomes row order[i] of the source.
struct Gather {
  const std::byte* source;
  std::byte* destination;
  const std::uint64_t* order;
  std::uint64_t rows;
  std::uint64_t row_bytes;
};

/// Each integer v with 0 <= v < rows becomes new_rows[v].
struct Renumber {
  std::byte* values;
  std::uint64_t count;
  Scalar scalar;
  const std::uint64_t* new_rows;
  std::uint64_t rows;
};

}  // namespace belay::detail
