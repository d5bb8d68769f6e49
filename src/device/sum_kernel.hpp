#pragma once

#include "base/scalar_dispatch.hpp"
#include "device/cursor.hpp"

// The part of the kernel that adds to an ExactSum, whose digits it shares.

namespace belay::detail::batch_kernel {

/// One thread's terms. Those of similar size meet in the same three digits, which it keeps to
/// itself.
class ThreadSum {
 public:
  BELAY_PORTABLE explicit ThreadSum(SumWords& team) : team_(&team) {}

  BELAY_PORTABLE void add(double term) {
    const auto bits = __builtin_bit_cast(std::uint64_t, term);
    const auto exponent = static_cast<unsigned>(bits >> 52 & 0x7ff);
    const std::uint64_t fraction = bits << 12 >> 12;
    const std::int64_t sign = bits >> 63 != 0 ? -1 : 1;
    if (exponent == 0x7ff)
      return add_atomically((*team_)[sum_digits + (fraction != 0 ? 0 : sign > 0 ? 1 : 2)], 1);
    if (bits << 1 == 0) return;
    const std::uint64_t significand = exponent != 0 ? fraction | std::uint64_t{1} << 52 : fraction;
    const unsigned position = exponent != 0 ? exponent - 1 : 0;
    if (position / 32 != digit_) flush();
    digit_ = position / 32;
    const std::uint64_t upper = significand >> (32 - (position % 32));
    low_ += sign * static_cast<std::int64_t>(significand << (position % 32) & UINT32_MAX);
    middle_ += sign * static_cast<std::int64_t>(upper & UINT32_MAX);
    high_ += sign * static_cast<std::int64_t>(upper >> 32);
  }

  BELAY_PORTABLE void flush() {
    if (low_ != 0) add_atomically((*team_)[digit_], low_);
    if (middle_ != 0) add_atomically((*team_)[digit_ + 1], middle_);
    if (high_ != 0) add_atomically((*team_)[digit_ + 2], high_);
    low_ = middle_ = high_ = 0;
  }

 private:
  SumWords* team_;
  unsigned digit_ = 0;
  std::int64_t low_ = 0;
  std::int64_t middle_ = 0;
  std::int64_t high_ = 0;
};

BELAY_PORTABLE unsigned bytes_of(Scalar scalar) {
  return with_scalar(scalar, [](auto zero) { return static_cast<unsigned>(sizeof zero); });
}

BELAY_PORTABLE double load_real(Scalar scalar, const std::byte* number) {
  return with_scalar(
      scalar, [&](auto zero) { return static_cast<double>(load_number<decltype(zero)>(number)); });
}

/// Adds the job's cells from `first` to before `end`, as Summand::add does on the host.
BELAY_PORTABLE void add_cells(const Batch& batch, const BatchTerms& terms, const Side& source,
                              std::uint64_t first, std::uint64_t end, SumWords& team) {
  const unsigned number_bytes = bytes_of(terms.scalar);
  const unsigned weight_bytes = bytes_of(terms.weight_scalar);
  Cursor numbers(source, first * terms.lanes * number_bytes);
  Cursor weights(side_of(batch, terms.weights, terms.weights_offset), first * weight_bytes);
  ThreadSum sum(team);
  for (std::uint64_t cell = first; cell < end; ++cell, weights.advance(weight_bytes)) {
    double weight =
        terms.weight_scalar == Scalar::byte ? 1 : load_real(terms.weight_scalar, weights.get());
    if (terms.picks != 0) {
      weight = weight >= 0 && weight < terms.picks
                   ? batch.picks[terms.first_pick + static_cast<unsigned>(weight)]
                   : __builtin_bit_cast(double, UINT64_MAX);
    }
    for (unsigned lane = 0; lane < terms.lanes; ++lane, numbers.advance(number_bytes)) {
      if (lane >= terms.first_lane && lane < terms.end_lane)
        sum.add(load_real(terms.scalar, numbers.get()) * weight * terms.weight);
    }
  }
  sum.flush();
}

/// With the carry from the digit below, so that no number of teams overflows the total.
BELAY_PORTABLE void hand_in_word(const SumWords& team, unsigned word, SumWords& total) {
  std::int64_t term = word + 1 < sum_digits ? team[word] & UINT32_MAX : team[word];
  if (word != 0 && word < sum_digits) term += team[word - 1] >> 32;
  if (term != 0) add_atomically(total[word], term);
}

}  // namespace belay::detail::batch_kernel
