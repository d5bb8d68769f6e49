#pragma once

#include "base/scalar_dispatch.hpp"
#include "device/batch.hpp"
#include "device/portable.hpp"
#include "device/xxh3_port.hpp"

// One team of 256 threads copies, hashes and checks one block of 64 KiB, in phases with a barrier
// between them. Four threads share each 1 KiB piece, and each has sixteen loads in flight.

namespace belay::detail::batch_kernel {

using xxh3_port::Pair;
using xxh3_port::stripe_bytes;
using xxh3_port::Word;

inline constexpr unsigned threads = 256;
inline constexpr unsigned piece_bytes = 1024;
inline constexpr unsigned stripes = piece_bytes / stripe_bytes;
inline constexpr unsigned pieces = threads / 4;
inline constexpr unsigned block_bytes = pieces * piece_bytes;
inline constexpr int phases = 4;

struct Shared {
  std::array<Word, pieces> piece_hashes;
  std::array<Word, threads> quarters;
  std::array<Word, threads> bad;  // The first bad element that each thread has seen.
};

struct Block {
  BatchJob job;
  const FieldRange* ranges;
  BlockFinding* finding;
  std::uint64_t offset;
  unsigned bytes;
};

BELAY_PORTABLE Block locate(const Batch& batch, std::uint64_t block) {
  std::uint32_t low = 0;
  for (std::uint32_t high = batch.job_count; high - low > 1;) {
    const std::uint32_t middle = low + ((high - low) / 2);
    (batch.jobs[middle].first_block <= block ? low : high) = middle;
  }
  const BatchJob job = batch.jobs[low];
  const std::uint64_t offset = (block - job.first_block) * block_bytes;
  return {job, batch.ranges + job.first_range, batch.findings + block, offset,
          static_cast<unsigned>(lesser<std::uint64_t>(block_bytes, job.bytes - offset))};
}

template <class T>
BELAY_PORTABLE bool holds(const FieldRange& range, T value) {
  return value >= load_unaligned<T>(&range.min) && value <= load_unaligned<T>(&range.max);
}

BELAY_PORTABLE bool holds_at(const FieldRange& range, const std::byte* field, std::uint32_t item) {
  return with_scalar(range.scalar, [&](auto zero) {
    return holds(range, load_number<decltype(zero)>(field + (item * sizeof zero)));
  });
}

// The slow way, for any type: the elements that overlap these bytes of the array, dealt out in
// turn.
BELAY_PORTABLE Word first_bad_element(const Block& block, std::uint64_t from, std::uint64_t to,
                                      unsigned turn, unsigned stride) {
  const std::uint64_t size = block.job.element_bytes;
  for (Word element = (from / size) + turn; element * size < to; element += stride) {
    for (std::uint32_t at = 0; at < block.job.ranges; ++at) {
      const FieldRange range = block.ranges[at];
      const std::byte* field = block.job.source + (element * size) + range.offset;
      for (std::uint32_t item = 0; item < range.count; ++item) {
        if (!holds_at(range, field, item)) return element;
      }
    }
  }
  return no_bad_element;
}

// Whether the numbers in two words are in range. A GPU keeps these casts in registers.
BELAY_PORTABLE bool pair_holds(Scalar uniform, const Pair& bounds, const Pair& pair) {
  const auto whole = [&](Word word) {
    const auto value = __builtin_bit_cast(double, word);
    return value >= __builtin_bit_cast(double, bounds.even) &&
           value <= __builtin_bit_cast(double, bounds.odd);
  };
  const auto halves = [&](auto zero) {
    const auto number = [](Word word) {
      return __builtin_bit_cast(decltype(zero), static_cast<std::uint32_t>(word));
    };
    const auto half = [&](Word word) {
      return number(word) >= number(bounds.even) && number(word) <= number(bounds.odd);
    };
    return half(pair.even) && half(pair.even >> 32) && half(pair.odd) && half(pair.odd >> 32);
  };
  if (uniform == Scalar::float64) return whole(pair.even) && whole(pair.odd);
  if (uniform == Scalar::float32) return halves(float{});
  return uniform != Scalar::int32 || halves(std::int32_t{});
}

// For addresses that are aligned only to Unit.
template <class Unit>
BELAY_PORTABLE Word move_word(const std::byte* source, std::byte* destination, unsigned offset) {
  Word word = 0;
  for (unsigned at = 0; at < sizeof(Word); at += sizeof(Unit)) {
    const auto unit = load_aligned<Unit>(source + offset + at);
    if (destination != nullptr) store_aligned(destination + offset + at, unit);
    word |= Word{unit} << (8 * at);
  }
  return word;
}

// Returns false if the piece may hold a bad number.
BELAY_PORTABLE bool pass_quarter(const HashKeys& keys, const Block& block, unsigned thread,
                                 Word& hash) {
  const std::uint64_t start =
      block.offset + (thread / 4 * piece_bytes) + (thread % 4 * sizeof(Pair));
  const std::byte* source = block.job.source + start;
  std::byte* destination =
      block.job.destination != nullptr ? block.job.destination + start : nullptr;
  const Scalar uniform = block.job.uniform;
  const Pair bounds = uniform == Scalar::byte ? Pair{} : Pair{block.ranges->min, block.ranges->max};
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(source) | reinterpret_cast<std::uintptr_t>(destination);
  bool good = true;

  if (addresses % sizeof(Pair) == 0) {
    std::array<Pair, stripes> data;
    BELAY_UNROLL
    for (unsigned stripe = 0; stripe < stripes; ++stripe) {
      data[stripe] = load_aligned<Pair>(source + (stripe * stripe_bytes));
    }
    xxh3_port::Quarter quarter(keys, thread % 4);
    BELAY_UNROLL
    for (unsigned stripe = 0; stripe < stripes; ++stripe) {
      if (destination != nullptr)
        store_aligned(destination + (stripe * stripe_bytes), data[stripe]);
      good &= pair_holds(uniform, bounds, data[stripe]);
      quarter.add(stripe, stripes, data[stripe]);
    }
    hash = quarter.result();
    return good;
  }
  const auto move = [&](unsigned offset) {
    if (addresses % sizeof(Word) == 0) return move_word<Word>(source, destination, offset);
    if (addresses % 4 == 0) return move_word<std::uint32_t>(source, destination, offset);
    return move_word<std::uint8_t>(source, destination, offset);
  };
  xxh3_port::Quarter quarter(keys, thread % 4);
  BELAY_NO_UNROLL
  for (unsigned stripe = 0; stripe < stripes; ++stripe) {
    const Pair data{move(stripe * stripe_bytes), move((stripe * stripe_bytes) + 8)};
    good &= pair_holds(uniform, bounds, data);
    quarter.add(stripe, stripes, data);
  }
  hash = quarter.result();
  return good;
}

BELAY_PORTABLE void pass_data(const HashKeys& keys, const Block& block, unsigned thread,
                              Shared& shared) {
  const BatchJob& job = block.job;
  const unsigned whole_pieces = block.bytes / piece_bytes;
  const std::uint64_t tail = block.offset + (whole_pieces * piece_bytes);
  const std::uint64_t end = block.offset + block.bytes;
  Word bad = no_bad_element;
  if (thread / 4 < whole_pieces && !pass_quarter(keys, block, thread, shared.quarters[thread])) {
    const std::uint64_t piece = block.offset + (thread / 4 * piece_bytes);
    bad = first_bad_element(block, piece, piece + piece_bytes, 0, 1);
  }
  for (std::uint64_t at = tail + thread; at < end && job.destination != nullptr; at += threads) {
    job.destination[at] = job.source[at];
  }
  const std::uint64_t unchecked = job.uniform == Scalar::byte ? block.offset : tail;
  if (job.ranges != 0 && unchecked < end) {
    bad = lesser(bad, first_bad_element(block, unchecked, end, thread, threads));
  }
  shared.bad[thread] = bad;
}

BELAY_PORTABLE void join_piece(const HashKeys& keys, const Block& block, unsigned piece,
                               Shared& shared) {
  const unsigned start = piece * piece_bytes;
  if (start + piece_bytes <= block.bytes) {
    shared.piece_hashes[piece] = xxh3_port::join_quarters(piece_bytes, &shared.quarters[4 * piece]);
  } else if (start < block.bytes) {
    shared.piece_hashes[piece] =
        xxh3_port::hash(keys, block.job.source + block.offset + start, block.bytes - start);
  }
  Word* bad = &shared.bad[4 * piece];
  bad[0] = lesser(lesser(bad[0], bad[1]), lesser(bad[2], bad[3]));
}

BELAY_PORTABLE void join_quarter(const HashKeys& keys, unsigned piece_count, unsigned quarter,
                                 Shared& shared) {
  if (piece_count == pieces) {
    xxh3_port::Quarter sum(keys, quarter);
    BELAY_UNROLL
    for (unsigned stripe = 0; stripe < pieces / 8; ++stripe) {
      const Word* words = &shared.piece_hashes[(8 * stripe) + (2 * quarter)];
      sum.add(stripe, pieces / 8, {words[0], words[1]});
    }
    shared.quarters[quarter] = sum.result();
  }
  Word* bad = &shared.bad[quarter * pieces];
  for (unsigned at = 4; at < pieces; at += 4) bad[0] = lesser(bad[0], bad[at]);
}

BELAY_PORTABLE void run_phase(int phase, const HashKeys& keys, const Block& block, unsigned thread,
                              Shared& shared) {
  const unsigned piece_count = (block.bytes + piece_bytes - 1) / piece_bytes;
  if (phase == 0) pass_data(keys, block, thread, shared);
  if (phase == 1 && thread < pieces) join_piece(keys, block, thread, shared);
  if (phase == 2 && thread < 4) join_quarter(keys, piece_count, thread, shared);
  if (phase == 3 && thread == 0) {
    const auto length = static_cast<unsigned>(piece_count * sizeof(Word));
    const auto& bad = shared.bad;
    *block.finding = {
        piece_count == pieces ? xxh3_port::join_quarters(length, shared.quarters.data())
                              : xxh3_port::hash(keys, shared.piece_hashes.data(), length),
        lesser(lesser(bad[0], bad[pieces]), lesser(bad[2 * pieces], bad[3 * pieces]))};
  }
}

}  // namespace belay::detail::batch_kernel
