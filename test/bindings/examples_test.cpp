#include "support/launch.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

std::string output_of(const char* program, int rank_count, const TempDir& folder) {
  const Outcome run = launch({program}, {.ranks = rank_count, .directory = folder.path()});
  EXPECT_EQ(run.exit_code, 0) << run.err;
  return run.out;
}

TEST(CExample, RollsBackAcrossAResizeAndRestartsOnMoreRanks) {
  const TempDir folder;
  const std::string first = output_of(BELAY_EXAMPLE_C, 2, folder);
  EXPECT_TRUE(first.starts_with("taken back: ")) << first;
  EXPECT_TRUE(first.ends_with("from step 0: 480 particles at 20.0\n")) << first;
  EXPECT_EQ(output_of(BELAY_EXAMPLE_C, 3, folder), "from step 40: 1920 particles at 40.0\n");
}

}  // namespace
}  // namespace belay::test
