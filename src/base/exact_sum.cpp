#include "belay/exact_sum.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/float_env.hpp"

// The sum is a fixed-point number whose lowest bit is 2^-1074, the smallest double.

namespace belay {
namespace {

constexpr int digit_bits = 32;
constexpr std::int64_t digit_mask = 0xffffffff;
constexpr int lowest_exponent = -1074;
constexpr int fraction_bits = 52;
constexpr std::uint32_t adds_per_carry = 1U << 20U;

}  // namespace

void ExactSum::add(double term) {
  const auto bits = std::bit_cast<std::uint64_t>(term);
  const auto exponent = static_cast<int>(bits >> fraction_bits & 0x7ff);
  std::uint64_t significand = bits & ((std::uint64_t{1} << fraction_bits) - 1);
  const std::int64_t sign = bits >> 63 != 0 ? -1 : 1;
  if (exponent == 0x7ff) {
    const std::size_t infinity = sign > 0 ? 1 : 2;
    words_[digit_count + (significand != 0 ? 0 : infinity)] = 1;
    return;
  }
  if (exponent != 0) significand |= std::uint64_t{1} << fraction_bits;
  const int position = std::max(exponent - 1, 0);
  const int shift = position % digit_bits;
  const std::uint64_t upper = significand >> (digit_bits - shift);
  std::int64_t* digits = &words_[position / digit_bits];
  digits[0] += sign * static_cast<std::int64_t>(significand << shift & digit_mask);
  digits[1] += sign * static_cast<std::int64_t>(upper & digit_mask);
  digits[2] += sign * static_cast<std::int64_t>(upper >> digit_bits);
  if (++adds_since_carry_ == adds_per_carry) carry();
}

void ExactSum::add(const ExactSum& other) {
  for (std::size_t at = 0; at < words_.size(); ++at) words_[at] += other.words_[at];
  carry();
}

// Afterwards only the highest digit can be negative or large.
void ExactSum::carry() {
  for (std::size_t at = 0; at + 1 < digit_count; ++at) {
    words_[at + 1] += words_[at] >> digit_bits;
    words_[at] &= digit_mask;
  }
  for (std::size_t at = digit_count; at < words_.size(); ++at) words_[at] = words_[at] != 0 ? 1 : 0;
  adds_since_carry_ = 0;
}

double ExactSum::value() const {
  const detail::DefaultFloatEnv float_env;
  const bool plus_infinity = words_[digit_count + 1] != 0;
  const bool minus_infinity = words_[digit_count + 2] != 0;
  if (words_[digit_count] != 0 || (plus_infinity && minus_infinity)) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (plus_infinity || minus_infinity) return plus_infinity ? HUGE_VAL : -HUGE_VAL;

  ExactSum magnitude = *this;
  auto& digits = magnitude.words_;
  magnitude.carry();
  const bool negative = digits[digit_count - 1] < 0;
  if (negative) {
    for (std::size_t at = 0; at < digit_count; ++at) digits[at] = -digits[at];
    magnitude.carry();
  }
  int top = static_cast<int>(digit_count) - 1;
  while (top > 2 && digits[top] == 0) --top;

  // The leading 64 bits, with the last one set if any below are: one conversion then rounds right.
  __extension__ using Wide = unsigned __int128;
  Wide head = 0;
  for (int at = top; at > top - 3; --at) head = head << digit_bits | static_cast<Wide>(digits[at]);
  const auto excess = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(head >> 64)));
  bool inexact = (head & ((Wide{1} << excess) - 1)) != 0;
  for (int at = 0; at < top - 2; ++at) inexact = inexact || digits[at] != 0;
  const std::uint64_t leading = static_cast<std::uint64_t>(head >> excess) | (inexact ? 1U : 0U);
  const double result =
      std::ldexp(static_cast<double>(leading), ((top - 2) * digit_bits) + excess + lowest_exponent);
  return negative ? -result : result;
}

}  // namespace belay
