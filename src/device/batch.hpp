#pragma once

#include <cstddef>
#include <cstdint>

#include <array>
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

/// How the bytes of a patch lie: in runs, which the outer dimensions repeat.
struct PatchForm {
  std::uint64_t run_bytes = UINT64_MAX;
  std::uint64_t alignment_bits = 0;  ///< Of the run and all strides, together.
  std::uint32_t outer = 0;
  std::array<std::uint64_t, limits::patch_dimensions> extents{};
  std::array<std::uint64_t, limits::patch_dimensions> strides{};  ///< In bytes.
};

/// Where a job reads or writes.
struct BatchPlace {
  std::uint64_t address = 0;  ///< From its base. With a form, of the patch's first byte.
  std::uint32_t base = 0;     ///< The first is 0.
  std::uint32_t form = 0;     ///< The first is that of bytes in a row.
};

struct BatchChecks {
  std::uint32_t element_bytes = 1;
  std::uint32_t first_range = 0;
  std::uint32_t ranges = 0;  ///< 0: no check.
  /// float32, float64 or int32 if every word is such a number, and can be checked in passing.
  Scalar uniform = Scalar::byte;
};

/// The words of an ExactSum.
inline constexpr unsigned sum_digits = 68;
using SumWords = std::array<std::int64_t, sum_digits + 3>;

/// What one job adds to a declared sum.
struct BatchTerms {
  BatchPlace weights{};
  std::uint64_t weights_offset = 0;
  double weight = 1;
  std::uint32_t sum = 0;
  std::uint32_t first_pick = 0;
  std::uint32_t picks = 0;
  std::uint32_t lanes = 1;
  std::uint32_t first_lane = 0;
  std::uint32_t end_lane = 1;
  Scalar scalar = Scalar::byte;
  Scalar weight_scalar = Scalar::byte;  ///< byte if there are no weights.
};

inline constexpr std::uint32_t no_terms = UINT32_MAX;

/// One array, or one piece of a patch, of any size and alignment.
struct BatchJob {
  BatchPlace source{};
  BatchPlace destination{};  ///< Null: no copy.
  std::uint64_t offset = 0;  ///< Of the piece, in a patch that has a form.
  std::uint64_t bytes = 0;
  std::uint64_t first_block = 0;  ///< Counted through the batch.
  std::uint32_t checks = 0;
  std::uint32_t terms = no_terms;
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
  const std::uint64_t* bases;
  const PatchForm* forms;
  const BatchChecks* checks;
  const FieldRange* ranges;
  const BatchTerms* terms;
  const double* picks;
  SumWords* sums;
  BlockFinding* findings;  ///< One per block.
  std::uint32_t job_count;
  std::uint64_t blocks;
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
