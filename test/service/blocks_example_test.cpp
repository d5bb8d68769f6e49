#include <gmock/gmock.h>

#include "support/launch.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

using testing::HasSubstr;

std::string run_blocks(int rank_count, const TempDir& folder, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), BELAY_BLOCKS);
  const Outcome outcome = launch(arguments, {.ranks = rank_count, .directory = folder.path()});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  return outcome.out;
}

TEST(BlocksExample, RollsBackAcrossARegridAndRestartsOnFewerRanksBitForBit) {
  const std::string clean = run_blocks(1, TempDir(), {"70"});
  ASSERT_THAT(clean, testing::StartsWith("step 70, "));
  EXPECT_NE(run_blocks(1, TempDir(), {"69"}).substr(8), clean.substr(8));

  const TempDir folder;
  const std::string first = run_blocks(4, folder, {"45", "29", "13"});
  EXPECT_THAT(first, HasSubstr("level 1 alone goes back: level1/u at cell ("));
  EXPECT_THAT(first, HasSubstr("step 29 goes back to step 20, across a regrid"));
  const std::string second = run_blocks(3, folder, {"70", "49", "52"});
  EXPECT_THAT(second, testing::StartsWith("resumed at step 40"));
  EXPECT_THAT(second, HasSubstr("step 49 goes back to step 40"));
  EXPECT_THAT(second, testing::EndsWith(clean));
}

}  // namespace
}  // namespace belay::test
