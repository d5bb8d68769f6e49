#include "encode/parity.hpp"

#include <isa-l/erasure_code.h>

#include <numeric>

#include "base/fail.hpp"

namespace belay::detail {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr std::size_t table_bytes = 32;

// One row per piece. Scaling rows and columns of the Cauchy part keeps every square part of it
// invertible, and here fills its first row and column with ones.
Bytes generator(int data, int parity) {
  Bytes matrix(static_cast<std::size_t>(data + parity) * data);
  gf_gen_cauchy1_matrix(matrix.data(), data + parity, data);
  const auto at = [&](int row, int column) -> std::uint8_t& {
    return matrix[((data + row) * data) + column];
  };
  for (int column = 0; column < data && parity > 0; ++column) {
    const std::uint8_t factor = gf_inv(at(0, column));
    for (int row = 0; row < parity; ++row) at(row, column) = gf_mul(at(row, column), factor);
  }
  for (int row = 0; row < parity; ++row) {
    const std::uint8_t factor = gf_inv(at(row, 0));
    for (int column = 0; column < data; ++column) at(row, column) = gf_mul(at(row, column), factor);
  }
  return matrix;
}

}  // namespace

StripeFormula::StripeFormula(int data, int parity, std::span<const int> inputs, int output) {
  if (data < 1 || parity < 0 || data > most_pieces - parity || std::ssize(inputs) != data) {
    fail(ErrorCode::invalid_argument, "{} pieces do not determine a stripe of {}+{}", inputs.size(),
         data, parity);
  }
  const Bytes matrix = generator(data, parity);
  const auto row_of = [&](int piece) {
    if (piece < 0 || piece >= data + parity) {
      fail(ErrorCode::invalid_argument, "a stripe of {}+{} has no piece {}", data, parity, piece);
    }
    return std::span(matrix).subspan(static_cast<std::size_t>(piece) * data, data);
  };
  Bytes known;
  for (const int piece : inputs) {
    const auto row = row_of(piece);
    known.insert(known.end(), row.begin(), row.end());
  }
  Bytes inverse(known.size());
  if (gf_invert_matrix(known.data(), inverse.data(), data) != 0) {
    fail(ErrorCode::invalid_argument, "a piece of a stripe is named twice");
  }
  const auto wanted = row_of(output);
  Bytes factors(data);
  for (int input = 0; input < data; ++input) {
    for (int piece = 0; piece < data; ++piece) {
      factors[input] ^= gf_mul(wanted[piece], inverse[(piece * data) + input]);
    }
  }
  tables_.resize(table_bytes * data);
  ec_init_tables(data, 1, factors.data(), tables_.data());
}

StripeFormula StripeFormula::for_parity(int data, int parity, int parity_index) {
  std::vector<int> inputs(data);
  std::iota(inputs.begin(), inputs.end(), 0);
  return {data, parity, inputs, data + parity_index};
}

void StripeFormula::apply(std::span<std::byte* const> inputs, std::span<std::byte> output) const {
  auto* destination = reinterpret_cast<std::uint8_t*>(output.data());
  // ISA-L changes neither the tables nor the inputs, but does not declare them const.
  ec_encode_data(static_cast<int>(output.size()), static_cast<int>(inputs.size()), 1,
                 const_cast<std::uint8_t*>(tables_.data()),
                 reinterpret_cast<std::uint8_t**>(const_cast<std::byte**>(inputs.data())),
                 &destination);
}

}  // namespace belay::detail
