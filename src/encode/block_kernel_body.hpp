#pragma once

// The kernel's one source. Each block_kernel_*.cpp compiles it for its own instruction set, so
// everything here has internal linkage.

#define XXH_INLINE_ALL
#define XXH_PREFETCH_DIST 1024
#include <xxhash.h>

#include <cfloat>
#include <cstring>
#include <type_traits>

#include "encode/block_kernel.hpp"
#include "encode/kernel_rows.hpp"
#include "encode/kernel_sum.hpp"

namespace belay::detail {

static inline std::uint64_t little_endian(std::uint64_t value) {
  return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap64(value) : value;
}

[[gnu::noinline]] static std::uint64_t hash_any_length(const void* bytes, std::size_t count) {
  return XXH3_64bits(bytes, count);
}

// Some bit is set if a number is out of range. For the commonest range, all finite numbers, x - x
// takes half the instructions.
template <class T, bool any_finite>
static inline Bits line_out_of_range(const std::byte* line, T min, T max) {
  using Vector [[gnu::vector_size(vector_bytes)]] = T;
  Bits bad{};
  for (std::size_t at = 0; at < line_bytes; at += vector_bytes) {
    Vector values;
    std::memcpy(&values, line + at, sizeof values);
    if constexpr (any_finite) {
      bad |= reinterpret_cast<Bits>(values - values);  // NOLINT(misc-redundant-expression)
    } else {
      bad |= ~(reinterpret_cast<Bits>(values >= min) & reinterpret_cast<Bits>(values <= max));
    }
  }
  return bad;
}

template <bool any_finite>
static inline bool is_all_good(Bits bad) {
  bool good = true;
  for (std::size_t lane = 0; lane < vector_bytes / sizeof(long long); ++lane) {
    // Without the sign, which x - x has when rounding downwards.
    good = good && (bad[lane] & (any_finite ? INT64_MAX : -1)) == 0;
  }
  return good;
}

template <class T>
static bool tail_in_range(const std::byte* tail, std::size_t bytes, T min, T max) {
  bool good = true;
  for (std::size_t at = 0; at + sizeof(T) <= bytes; at += sizeof(T)) {
    T value;
    std::memcpy(&value, tail + at, sizeof value);
    good = good && value >= min && value <= max;
  }
  return good;
}

// The order in which pieces are visited: the two halves of the block in turn. One core draws
// about a fifth more from memory on two streams than on one.
static inline std::size_t piece_at(std::size_t turn, std::size_t pieces) {
  const std::size_t half = pieces / 2;
  return turn < 2 * half ? (turn / 2) + (turn % 2 * half) : turn;
}

// Takes in what is left after the whole pieces.
template <class T>
static BlockResult finish_block(const BlockTask& task, const std::byte* tail, std::uint64_t* hashes,
                                PieceSum& sum, bool in_range) {
  const std::size_t bytes = task.bytes % piece_bytes;
  if constexpr (!std::is_void_v<T>) {
    in_range =
        in_range && tail_in_range(tail, bytes, static_cast<T>(task.min), static_cast<T>(task.max));
  }
  if (task.sum != nullptr) {
    sum.add_singly(tail, bytes);
    sum.flush();
  }
  if (!task.hash) return {0, in_range};
  std::size_t count = task.bytes / piece_bytes;
  if (bytes != 0) hashes[count++] = little_endian(hash_any_length(tail, bytes));
  return {hash_any_length(hashes, count * sizeof(std::uint64_t)), in_range};
}

// T is void when nothing is checked. Only pieces are hashed here, so XXH3 gets a constant length.
template <class T, bool any_finite, Copy copy>
[[gnu::flatten]] static BlockResult run_block_as(const BlockTask& task) {
  constexpr bool check = !std::is_void_v<T>;
  using Number = std::conditional_t<check, T, double>;
  const auto min = static_cast<Number>(task.min);
  const auto max = static_cast<Number>(task.max);
  const std::byte* const source = task.source;
  std::byte* const destination = task.destination;
  const std::size_t bytes = task.bytes;
  const std::size_t pieces = bytes / piece_bytes;
  const bool hash = task.hash;
  const bool is_short = pieces <= 8;
  const std::byte* const next = task.next != nullptr ? task.next : source + bytes;
  // Streaming stores must fill whole cache lines, so the copy runs this far ahead of the hash.
  const std::size_t skew =
      copy == Copy::streaming ? -reinterpret_cast<std::uintptr_t>(destination) % line_bytes : 0;

  std::uint64_t hashes[most_pieces];  // NOLINT(modernize-avoid-c-arrays): see block_kernel.hpp
  PieceSum sum(task.sum, task.weight);
  Bits bad{};
  for (std::size_t turn = 0; turn < pieces; ++turn) {
    const std::size_t piece = is_short ? turn : piece_at(turn, pieces);
    const std::size_t start = piece * piece_bytes;
    // A short block fetches the whole of the next. In a long one, the last two turns fetch the
    // heads of the next one's halves.
    const std::byte* ahead = next + start;
    if (!is_short) {
      ahead = turn + 2 < pieces ? source + (piece_at(turn + 2, pieces) * piece_bytes)
                                : next + (piece_at(turn + 2 - pieces, pieces) * piece_bytes);
    }
    const bool fits = start + skew + piece_bytes <= bytes;
    if (hash) hashes[piece] = little_endian(XXH3_64bits(source + start, piece_bytes));
#pragma GCC unroll 4
    for (std::size_t line = 0; line < piece_bytes; line += line_bytes) {
      __builtin_prefetch(ahead + line);
      if constexpr (check)
        bad |= line_out_of_range<Number, any_finite>(source + start + line, min, max);
      if constexpr (copy != Copy::none) {
        const std::size_t at = start + skew + line;
        if (fits) copy_line<copy>(source + at, destination + at);
      }
    }
    if (task.sum != nullptr) sum.add_piece(source + start);
  }
  if constexpr (copy != Copy::none) {
    const std::size_t copied = bytes - ((bytes - skew) % piece_bytes);
    if (skew != 0) std::memcpy(destination, source, skew);
    if (copied != bytes) std::memcpy(destination + copied, source + copied, bytes - copied);
  }

  return finish_block<T>(task, source + (pieces * piece_bytes), hashes, sum,
                         is_all_good<any_finite>(bad));
}

// Each piece is gathered into the first cache, and from there on is treated like any other.
template <class T, bool any_finite, Copy copy>
[[gnu::flatten]] static BlockResult run_strided_as(const BlockTask& task) {
  constexpr bool check = !std::is_void_v<T>;
  using Number = std::conditional_t<check, T, double>;
  const auto min = static_cast<Number>(task.min);
  const auto max = static_cast<Number>(task.max);
  const std::size_t pieces = task.bytes / piece_bytes;
  std::byte* destination = task.destination;
  RowWalk rows(*task.strided);

  // NOLINTBEGIN(modernize-avoid-c-arrays): see block_kernel.hpp
  alignas(line_bytes) std::byte gathered[piece_bytes];
  std::uint64_t hashes[most_pieces];
  // NOLINTEND(modernize-avoid-c-arrays)
  PieceSum sum(task.sum, task.weight);
  Bits bad{};
  for (std::size_t piece = 0; piece < pieces; ++piece) {
    rows.gather(gathered, piece_bytes);
    if (task.hash) hashes[piece] = little_endian(XXH3_64bits(gathered, piece_bytes));
    for (std::size_t line = 0; line < piece_bytes; line += line_bytes) {
      if constexpr (check) bad |= line_out_of_range<Number, any_finite>(gathered + line, min, max);
      if constexpr (copy != Copy::none) copy_line<copy>(gathered + line, destination + line);
    }
    if (task.sum != nullptr) sum.add_piece(gathered);
    if constexpr (copy != Copy::none) destination += piece_bytes;
  }
  if (const std::size_t tail = task.bytes % piece_bytes; tail != 0) {
    rows.gather(gathered, tail);
    if constexpr (copy != Copy::none) std::memcpy(destination, gathered, tail);
  }
  return finish_block<T>(task, gathered, hashes, sum, is_all_good<any_finite>(bad));
}

template <class T, bool any_finite = false>
[[gnu::flatten]] static PairResult run_pair_as(const BlockTask& first, const BlockTask& second) {
  constexpr bool check = !std::is_void_v<T>;
  using Number = std::conditional_t<check, T, double>;
  const auto min = static_cast<Number>(first.min);
  const auto max = static_cast<Number>(first.max);
  const std::size_t pieces = first.bytes / piece_bytes;
  if (pieces == 0 || pieces > most_pieces) __builtin_unreachable();
  const std::size_t lead = pieces > 1 ? 2 * piece_bytes : piece_bytes;
  std::uint64_t hashes[2][most_pieces];  // NOLINT(modernize-avoid-c-arrays): see block_kernel.hpp
  Bits bad{};
  for (std::size_t turn = 0; turn < 2 * pieces; ++turn) {
    const BlockTask& task = turn % 2 == 0 ? first : second;
    const std::size_t start = turn / 2 * piece_bytes;
    const std::byte* const source = task.source + start;
    std::byte* const destination = task.destination + start;
    const std::byte* const ahead =
        start + lead < task.bytes ? source + lead : task.next + (start + lead - task.bytes);
    hashes[turn % 2][turn / 2] = little_endian(XXH3_64bits(source, piece_bytes));
#pragma GCC unroll 4
    for (std::size_t line = 0; line < piece_bytes; line += line_bytes) {
      __builtin_prefetch(ahead + line);
      if constexpr (check) bad |= line_out_of_range<Number, any_finite>(source + line, min, max);
      copy_line<Copy::streaming>(source + line, destination + line);
    }
  }
  return {hash_any_length(hashes[0], pieces * sizeof(std::uint64_t)),
          hash_any_length(hashes[1], pieces * sizeof(std::uint64_t)), is_all_good<any_finite>(bad)};
}

template <class T, bool any_finite = false>
static BlockResult run_block_of(const BlockTask& task) {
  if (task.strided != nullptr) {
    if (task.destination == nullptr) return run_strided_as<T, any_finite, Copy::none>(task);
    if (task.streaming && reinterpret_cast<std::uintptr_t>(task.destination) % line_bytes == 0)
      return run_strided_as<T, any_finite, Copy::streaming>(task);
    return run_strided_as<T, any_finite, Copy::cached>(task);
  }
  if (task.destination == nullptr) return run_block_as<T, any_finite, Copy::none>(task);
  if (task.streaming && task.bytes >= piece_bytes)
    return run_block_as<T, any_finite, Copy::streaming>(task);
  return run_block_as<T, any_finite, Copy::cached>(task);
}

static inline PairResult run_pair(const BlockTask& first, const BlockTask& second) {
  switch (first.lane) {
    case Lane::float32:
      return run_pair_as<float>(first, second);
    case Lane::float64:
      if (first.min == -DBL_MAX && first.max == DBL_MAX)
        return run_pair_as<double, true>(first, second);
      return run_pair_as<double>(first, second);
    case Lane::int32:
      return run_pair_as<std::int32_t>(first, second);
    default:
      return run_pair_as<void>(first, second);
  }
}

static inline BlockResult run_block(const BlockTask& task) {
  switch (task.lane) {
    case Lane::float32:
      return run_block_of<float>(task);
    case Lane::float64:
      if (task.min == -DBL_MAX && task.max == DBL_MAX) return run_block_of<double, true>(task);
      return run_block_of<double>(task);
    case Lane::int32:
      return run_block_of<std::int32_t>(task);
    default:
      return run_block_of<void>(task);
  }
}

}  // namespace belay::detail
