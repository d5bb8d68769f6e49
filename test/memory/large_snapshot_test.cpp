#include "support/protected_state.hpp"

namespace belay::test {
namespace {

TEST(Large, OneRankHoldsMoreThanTwoBillionElements) {
  const std::uint64_t rows = rank() == 0 ? (1ULL << 31) + 4099 : 3;
  const auto pattern = [](std::uint64_t row) { return static_cast<std::uint8_t>(row % 199); };
  ProtectedState run({.memory = {.depth = 1}});
  const auto array = run.state.allocate<std::uint8_t>("a", rows, {.checks = within(0, 200)});
  std::uint8_t* values = array.write().data();
  for (std::uint64_t row = 0; row < rows; ++row) values[row] = pattern(row);
  run.service.start();
  values[rows - 1] = 255;
  EXPECT_EQ(run.service.finish_step().value().fault.index, (1ULL << 31) + 4098);
  const std::uint8_t* restored = array.read().data();
  std::uint64_t wrong = 0;
  for (std::uint64_t row = 0; row < rows; ++row) wrong += restored[row] != pattern(row) ? 1 : 0;
  EXPECT_EQ(wrong, 0U);
}

}  // namespace
}  // namespace belay::test
