#pragma once

#include <cstdint>
#include <span>

#include "belay/exact_sum.hpp"

namespace belay::detail {

struct SumAccess {
  static constexpr std::size_t word_count = ExactSum::digit_count + 3;

  /// Words that can be added to those of up to limits::ranks other sums, one by one.
  static std::span<std::int64_t, word_count> words(ExactSum& sum) {
    sum.carry();
    return sum.words_;
  }
};

}  // namespace belay::detail
