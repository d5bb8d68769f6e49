#pragma once

#include "base/scalar_dispatch.hpp"
#include "device/batch.hpp"
#include "device/portable.hpp"
#include "device/sum_kernel.hpp"
#include "device/xxh3_port.hpp"

// One team of 256 threads copies, hashes, checks and sums one block of 64 KiB, in phases with a
// barrier between them. Four threads share each 1 KiB piece, and each has eight or sixteen loads in
// flight.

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
  std::array<std::byte, piece_bytes> tail;
  SumWords sum;
};

struct Block {
  Side source;
  Side destination;
  const BatchChecks* checks;
  const FieldRange* ranges;
  std::uint64_t offset;
  unsigned bytes;
  std::uint32_t terms;
  BlockFinding* finding;
};

BELAY_PORTABLE Block locate(const Batch& batch, std::uint64_t block) {
  // Pieces of patches are one block each.
  std::uint32_t low = batch.job_count == batch.blocks ? static_cast<std::uint32_t>(block) : 0;
  for (std::uint32_t high = batch.job_count == batch.blocks ? low + 1 : batch.job_count;
       high - low > 1;) {
    const std::uint32_t middle = low + ((high - low) / 2);
    (batch.jobs[middle].first_block <= block ? low : high) = middle;
  }
  const BatchJob& job = batch.jobs[low];
  const std::uint64_t offset = (block - job.first_block) * block_bytes;
  return {side_of(batch, job.source, job.offset),
          side_of(batch, job.destination, job.offset),
          batch.checks + job.checks,
          batch.ranges + batch.checks[job.checks].first_range,
          offset,
          static_cast<unsigned>(lesser<std::uint64_t>(block_bytes, job.bytes - offset)),
          job.terms,
          batch.findings + block};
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

/// One of `count` equal parts of a range.
struct Share {
  BELAY_PORTABLE Share(std::uint64_t from, std::uint64_t to, unsigned number, unsigned count) {
    const unsigned each = (static_cast<unsigned>(to - from) + count - 1) / count;
    first = lesser(to, from + (std::uint64_t{number} * each));
    end = lesser(to, first + each);
  }
  std::uint64_t first;
  std::uint64_t end;
};

// The slow way, for any type: a share of the elements that overlap these bytes of the job.
BELAY_PORTABLE Word first_bad_element(const Block& block, std::uint64_t from, std::uint64_t to,
                                      unsigned number, unsigned count) {
  const std::uint32_t size = block.checks->element_bytes;
  const Share share(from / size, (to + size - 1) / size, number, count);
  Word bad = no_bad_element;
  for (std::uint32_t at = 0; at < block.checks->ranges && share.first < share.end; ++at) {
    const FieldRange range = block.ranges[at];
    Cursor field(block.source, (share.first * size) + range.offset);
    for (Word element = share.first; element < lesser(bad, share.end);
         ++element, field.advance(size)) {
      for (std::uint32_t item = 0; item < range.count; ++item) {
        if (!holds_at(range, field.get(), item)) bad = element;
      }
    }
  }
  return bad;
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

template <class Unit, std::size_t units>
BELAY_PORTABLE Pair pair_of(const std::array<Unit, units>& parts) {
  if constexpr (units == 1) {
    return parts[0];
  } else {
    Pair pair{};
    BELAY_UNROLL
    for (unsigned at = 0; at < units / 2; ++at) {
      pair.even |= Word{parts[at]} << (8 * sizeof(Unit) * at);
      pair.odd |= Word{parts[(units / 2) + at]} << (8 * sizeof(Unit) * at);
    }
    return pair;
  }
}

/// Steps through one thread's part of bytes that lie in a row.
struct RowCursor {
  BELAY_PORTABLE RowCursor(const Side& side, std::uint64_t at) : address(side.address + at) {}
  [[nodiscard]] BELAY_PORTABLE std::byte* get() const {
    return reinterpret_cast<std::byte*>(address);
  }
  BELAY_PORTABLE void advance(unsigned bytes) { address += bytes; }
  std::uint64_t address;
};

// Cursors and small units take registers, so with those fewer stripes are loaded at once.
// Returns false if the piece may hold a bad number.
template <class Unit, class Walker>
BELAY_PORTABLE bool pass_units(const HashKeys& keys, const Block& block, unsigned thread,
                               Word& hash) {
  constexpr unsigned units = sizeof(Pair) / sizeof(Unit);
  constexpr unsigned at_once =
      std::is_same_v<Walker, RowCursor> ? stripes : (stripes + units) / (2 * units);
  const auto step = [](unsigned unit) {
    return static_cast<unsigned>(sizeof(Unit) +
                                 (unit + 1 == units ? stripe_bytes - sizeof(Pair) : 0));
  };
  const std::uint64_t start =
      block.offset + (thread / 4 * piece_bytes) + (thread % 4 * sizeof(Pair));
  Walker from(block.source, start);
  Walker to(block.destination, start);
  const Scalar uniform = block.checks->uniform;
  const Pair bounds = uniform == Scalar::byte ? Pair{} : Pair{block.ranges->min, block.ranges->max};
  xxh3_port::Quarter quarter(keys, thread % 4);
  bool good = true;
  BELAY_NO_UNROLL
  for (unsigned first = 0; first < stripes; first += at_once) {
    std::array<std::array<Unit, units>, at_once> data;
    BELAY_UNROLL
    for (unsigned at = 0; at < at_once * units; from.advance(step(at++ % units)))
      data[at / units][at % units] = load_aligned<Unit>(from.get());
    BELAY_UNROLL
    for (unsigned stripe = 0; stripe < at_once; ++stripe) {
      if (!block.destination.is_null()) {
        BELAY_UNROLL
        for (unsigned unit = 0; unit < units; to.advance(step(unit++)))
          store_aligned(to.get(), data[stripe][unit]);
      }
      const Pair pair = pair_of(data[stripe]);
      good &= pair_holds(uniform, bounds, pair);
      quarter.add(first + stripe, stripes, pair);
    }
  }
  hash = quarter.result();
  return good;
}

BELAY_PORTABLE bool pass_quarter(const HashKeys& keys, const Block& block, unsigned thread,
                                 Word& hash) {
  const std::uint64_t bits = block.source.alignment_bits() | block.destination.alignment_bits();
  if (bits % sizeof(Pair) == 0) {
    return block.source.is_in_a_row() && block.destination.is_in_a_row()
               ? pass_units<Pair, RowCursor>(keys, block, thread, hash)
               : pass_units<Pair, Cursor>(keys, block, thread, hash);
  }
  if (bits % sizeof(Word) == 0) return pass_units<Word, Cursor>(keys, block, thread, hash);
  if (bits % 4 == 0) return pass_units<std::uint32_t, Cursor>(keys, block, thread, hash);
  return pass_units<std::uint8_t, Cursor>(keys, block, thread, hash);
}

// What follows the whole pieces is hashed from shared memory, where it lies in a row.
BELAY_PORTABLE void pass_tail(const Block& block, unsigned thread, Shared& shared) {
  const unsigned bytes = block.bytes % piece_bytes;
  const Share share(0, bytes, thread, threads);
  if (share.first == share.end) return;
  Cursor from(block.source, block.offset + block.bytes - bytes + share.first);
  Cursor to(block.destination, block.offset + block.bytes - bytes + share.first);
  for (std::uint64_t at = share.first; at < share.end; ++at, from.advance(1), to.advance(1)) {
    shared.tail[at] = *from.get();
    if (!block.destination.is_null()) *to.get() = shared.tail[at];
  }
}

BELAY_PORTABLE void pass_data(const HashKeys& keys, const Block& block, unsigned thread,
                              Shared& shared) {
  const unsigned whole_pieces = block.bytes / piece_bytes;
  const std::uint64_t end = block.offset + block.bytes;
  Word bad = no_bad_element;
  if (thread / 4 < whole_pieces && !pass_quarter(keys, block, thread, shared.quarters[thread])) {
    const std::uint64_t piece = block.offset + (thread / 4 * piece_bytes);
    bad = first_bad_element(block, piece, piece + piece_bytes, 0, 1);
  }
  pass_tail(block, thread, shared);
  const std::uint64_t unchecked =
      block.offset + (block.checks->uniform == Scalar::byte ? 0 : whole_pieces * piece_bytes);
  if (block.checks->ranges != 0 && unchecked < end) {
    bad = lesser(bad, first_bad_element(block, unchecked, end, thread, threads));
  }
  shared.bad[thread] = bad;
  if (thread < shared.sum.size()) shared.sum[thread] = 0;
}

// The block has just been read, so it comes from the cache.
BELAY_PORTABLE void add_block(const Batch& batch, const Block& block, unsigned thread,
                              Shared& shared) {
  const BatchTerms& terms = batch.terms[block.terms];
  const unsigned cell_bytes = terms.lanes * bytes_of(terms.scalar);
  const Share share(block.offset / cell_bytes, (block.offset + block.bytes) / cell_bytes, thread,
                    threads);
  if (share.first < share.end)
    add_cells(batch, terms, block.source, share.first, share.end, shared.sum);
}

BELAY_PORTABLE void join_piece(const HashKeys& keys, const Block& block, unsigned piece,
                               Shared& shared) {
  const unsigned start = piece * piece_bytes;
  if (start + piece_bytes <= block.bytes) {
    shared.piece_hashes[piece] = xxh3_port::join_quarters(piece_bytes, &shared.quarters[4 * piece]);
  } else if (start < block.bytes) {
    shared.piece_hashes[piece] = xxh3_port::hash(keys, shared.tail.data(), block.bytes - start);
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

BELAY_PORTABLE void run_phase(int phase, const Batch& batch, const Block& block, unsigned thread,
                              Shared& shared) {
  const HashKeys& keys = *batch.keys;
  const bool sums = block.terms != no_terms;
  const unsigned piece_count = (block.bytes + piece_bytes - 1) / piece_bytes;
  if (phase == 0) pass_data(keys, block, thread, shared);
  if (phase == 1 && thread < pieces) join_piece(keys, block, thread, shared);
  if (phase == 1 && sums) add_block(batch, block, thread, shared);
  if (phase == 2 && sums && thread < shared.sum.size())
    hand_in_word(shared.sum, thread, batch.sums[batch.terms[block.terms].sum]);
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
