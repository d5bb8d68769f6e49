#pragma once

// The part of the kernel that adds doubles exactly.

#include "encode/kernel_vectors.hpp"

namespace belay::detail {
namespace {

/// Adding a term to a far larger number, an *anchor*, rounds it to a grid, and the bits of the
/// result count the steps on that grid. What the rounding has left goes the same way on a finer
/// grid. Together they hold 102 bits, and the counts are added as integers.
class PieceSum {
 public:
  PieceSum(ExactSum* sum, double weight) : sum_(sum), weight_(weight) {}

  void add_piece(const std::byte* piece) {
    if (coarse_ != 0 && add_on_grids(piece)) return;
    flush();
    if (!choose_grids(piece) || !add_on_grids(piece)) add_singly(piece, piece_bytes);
  }

  void add_singly(const std::byte* terms, std::size_t bytes) const {
    for (std::size_t at = 0; at < bytes; at += sizeof(double)) {
      double term = 0;
      std::memcpy(&term, terms + at, sizeof term);
      add_term(*sum_, term * weight_);
    }
  }

  void flush() {
    if (pieces_ == 0) return;
    add_counts(coarse_counts_, coarse_);
    add_counts(fine_counts_, fine_);
    coarse_counts_ = fine_counts_ = Counts{};
    pieces_ = 0;
  }

 private:
  using Reals [[gnu::vector_size(vector_bytes)]] = double;
  using Counts [[gnu::vector_size(vector_bytes)]] = std::uint64_t;
  static constexpr std::size_t lanes = vector_bytes / sizeof(double);
  static constexpr std::uint64_t terms_per_lane = piece_bytes / vector_bytes;
  static constexpr std::uint64_t fraction_bits = 52;
  static constexpr std::uint64_t half = std::uint64_t{1} << (fraction_bits - 1);
  static constexpr std::uint64_t most_pieces_held = 2048 / terms_per_lane;  // No count overflows.

  static double real_of(std::uint64_t bits) { return __builtin_bit_cast(double, bits); }

  [[nodiscard]] Reals load(const std::byte* terms) const {
    Reals reals;
    std::memcpy(&reals, terms, sizeof reals);
    return reals * weight_;
  }

  bool choose_grids(const std::byte* piece) {
    Reals largest{};
    for (std::size_t at = 0; at < piece_bytes; at += vector_bytes) {
      const auto size =
          reinterpret_cast<Reals>(reinterpret_cast<Counts>(load(piece + at)) & INT64_MAX);
      largest = size > largest ? size : largest;
    }
    std::uint64_t exponent = 0;
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const std::uint64_t its = reinterpret_cast<Counts>(largest)[lane] >> fraction_bits;
      exponent = its > exponent ? its : exponent;
    }
    if (exponent == 0) exponent = 1023;
    if (exponent < 200 || exponent > 1900) return false;
    constexpr std::uint64_t headroom = 8;  // So that the next pieces are likely to fit too.
    coarse_ = ((exponent + headroom) << fraction_bits) | half;
    fine_ = coarse_ - ((fraction_bits - 1) << fraction_bits);
    return true;
  }

  // Adds nothing, and returns false, if a term is too large for the grids, too small or not finite.
  bool add_on_grids(const std::byte* piece) {
    const double coarse = real_of(coarse_);
    const double fine = real_of(fine_);
    Counts coarse_counts{};
    Counts fine_counts{};
    Counts changed_bits{};
    Counts left_over{};
#pragma GCC unroll 4
    for (std::size_t at = 0; at < piece_bytes; at += vector_bytes) {
      const Reals term = load(piece + at);
      const Reals high = term + coarse;
      const Reals rest = term - (high - coarse);
      const Reals low = rest + fine;
      coarse_counts += reinterpret_cast<Counts>(high);
      fine_counts += reinterpret_cast<Counts>(low);
      changed_bits |= reinterpret_cast<Counts>(high) ^ coarse_;
      left_over |= reinterpret_cast<Counts>(rest) ^ reinterpret_cast<Counts>(low - fine);
    }
    const Counts misfits = (changed_bits >> fraction_bits) | (left_over << 1U);
    std::uint64_t any = 0;
    for (std::size_t lane = 0; lane < lanes; ++lane) any |= misfits[lane];
    if (any != 0) return false;
    coarse_counts_ += coarse_counts - (terms_per_lane * coarse_);
    fine_counts_ += fine_counts - (terms_per_lane * fine_);
    if (++pieces_ == most_pieces_held) flush();
    return true;
  }

  void add_counts(Counts counts, std::uint64_t anchor) const {
    std::int64_t upper = 0;
    std::int64_t lower = 0;
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      upper += static_cast<std::int64_t>(counts[lane]) >> 32U;
      lower += static_cast<std::int64_t>(counts[lane] & UINT32_MAX);
    }
    const double step = real_of(anchor - half - (fraction_bits << fraction_bits));
    add_term(*sum_, static_cast<double>(upper) * 0x1p32 * step);
    add_term(*sum_, static_cast<double>(lower) * step);
  }

  ExactSum* sum_;
  double weight_;
  std::uint64_t coarse_ = 0;  // The bits of the anchors, which are 1.5 times a power of two.
  std::uint64_t fine_ = 0;
  Counts coarse_counts_{};
  Counts fine_counts_{};
  std::uint64_t pieces_ = 0;
};

}  // namespace
}  // namespace belay::detail
