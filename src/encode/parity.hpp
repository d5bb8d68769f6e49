#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace belay::detail {

/// Computes one piece of a Reed-Solomon stripe from others. A stripe has `data` pieces and then
/// `parity` pieces, numbered from 0, and any `data` of them determine the rest. The first parity
/// piece is the XOR of the data, and the parity pieces of a single data piece are copies of it.
class StripeFormula {
 public:
  static constexpr int most_pieces = 256;

  /// `inputs` are the numbers of `data` different pieces.
  StripeFormula(int data, int parity, std::span<const int> inputs, int output);
  /// From the data pieces, in order.
  static StripeFormula for_parity(int data, int parity, int parity_index);

  /// Each input has as many bytes as `output`, which is less than 2 GiB.
  void apply(std::span<std::byte* const> inputs, std::span<std::byte> output) const;

 private:
  std::vector<std::uint8_t> tables_;
};

}  // namespace belay::detail
