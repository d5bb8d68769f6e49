#include "encode/parity.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "support/support.hpp"

namespace belay::test {
namespace {

using detail::StripeFormula;
using Stripe = std::vector<std::vector<std::byte>>;

std::vector<std::byte> computed(const StripeFormula& formula, Stripe& stripe,
                                const std::vector<int>& inputs) {
  std::vector<std::byte*> pieces;
  pieces.reserve(inputs.size());
  for (const int input : inputs) pieces.push_back(stripe[input].data());
  std::vector<std::byte> output(stripe[0].size());
  formula.apply(pieces, output);
  return output;
}

Stripe encode(int data, int parity, std::size_t bytes) {
  std::vector<int> inputs(data);
  std::iota(inputs.begin(), inputs.end(), 0);
  Stripe stripe;
  for (const int piece : inputs) stripe.push_back(random_bytes(bytes, piece));
  for (int index = 0; index < parity; ++index) {
    stripe.push_back(computed(StripeFormula::for_parity(data, parity, index), stripe, inputs));
  }
  return stripe;
}

// 6+5 is where a Vandermonde matrix first fails.
TEST(Parity, AnyDataManyPiecesGiveAllOthers) {
  for (const auto& [data, parity] : {std::pair{1, 1}, {1, 3}, {2, 2}, {3, 1}, {4, 4}, {6, 5}}) {
    Stripe stripe = encode(data, parity, 131);
    for (unsigned left = 0; left < 1U << (data + parity); ++left) {
      if (std::popcount(left) != data) continue;
      std::vector<int> inputs;
      for (int piece = 0; piece < data + parity; ++piece) {
        if ((left >> piece & 1U) != 0) inputs.push_back(piece);
      }
      for (int output = 0; output < data + parity; ++output) {
        ASSERT_EQ(computed({data, parity, inputs, output}, stripe, inputs), stripe[output]);
      }
    }
  }
}

TEST(Parity, TheWidestStripeSurvivesHalf) {
  Stripe stripe = encode(128, 128, 70);
  std::vector<int> pieces(256);
  std::iota(pieces.begin(), pieces.end(), 0);
  std::ranges::shuffle(pieces, std::mt19937(1));
  const std::vector<int> inputs(pieces.begin(), pieces.begin() + 128);
  EXPECT_EQ(computed({128, 128, inputs, pieces.back()}, stripe, inputs), stripe[pieces.back()]);
}

TEST(Parity, TheFirstPieceIsAnXorAndOnePieceIsCopied) {
  for (const std::size_t bytes : {1, 31, 32, 1000}) {
    const Stripe stripe = encode(3, 2, bytes);
    for (std::size_t at = 0; at < bytes; ++at) {
      ASSERT_EQ(stripe[3][at], stripe[0][at] ^ stripe[1][at] ^ stripe[2][at]);
    }
    const Stripe copies = encode(1, 3, bytes);
    EXPECT_EQ(copies, Stripe(4, copies[0]));
  }
}

TEST(Parity, RefusesWhatDeterminesNothing) {
  const auto refused = [](std::string_view words, int data, const std::vector<int>& inputs) {
    return throws(ErrorCode::invalid_argument, words, [&] { StripeFormula(data, 2, inputs, 0); });
  };
  EXPECT_TRUE(refused("twice", 2, {3, 3}));
  EXPECT_TRUE(refused("no piece 4", 2, {0, 4}));
  EXPECT_TRUE(refused("do not determine", 2, {1}));
  EXPECT_TRUE(refused("do not determine", 255, std::vector<int>(255)));
}

}  // namespace
}  // namespace belay::test
