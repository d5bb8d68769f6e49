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

#ifdef BELAY_EXAMPLE_FORTRAN
TEST(FortranExample, RollsBackAcrossAReshapeAndRestartsOnMoreRanks) {
  const TempDir folder;
  EXPECT_EQ(output_of(BELAY_EXAMPLE_FORTRAN, 2, folder),
            "taken back to 4 x 6\ntime 5.0: 8 x 24 cells at 11.0\n");
  EXPECT_EQ(output_of(BELAY_EXAMPLE_FORTRAN, 3, folder), "time 10.0: 16 x 48 cells at 21.0\n");
}

TEST(HeatExample, FallsAndRestartsOnAnotherGridWithAnotherHalo) {
  const std::string plain =
      launch({BELAY_EXAMPLE_HEAT3D, "1", "1", "1", "1", "20"}, {.ranks = 1}).out;
  EXPECT_TRUE(plain.starts_with("from step 0\ntaken back: u at cell (20, 3, 11) is -1")) << plain;
  for (const std::string format : {"mpiio", "hdf5"}) {
    const TempDir folder;
    Launch how{4,
               folder.path(),
               {"BELAY_DISK_DIRECTORY=out", "BELAY_DISK_EVERY=5", "BELAY_DISK_FORMAT=" + format}};
    EXPECT_EQ(launch({BELAY_EXAMPLE_HEAT3D, "2", "2", "1", "1", "12"}, how).exit_code, 0);
    how.ranks = 3;
    const Outcome run = launch({BELAY_EXAMPLE_HEAT3D, "1", "1", "3", "2", "20"}, how);
    EXPECT_EQ(run.out, "from step 10\n" + plain.substr(plain.rfind("digest"))) << run.err;
  }
}

TEST(FortranModule, PassesItsOwnTests) {
  const TempDir folder;
  EXPECT_EQ(output_of(BELAY_FORTRAN_TEST, 2, folder), "all is well\n");
  EXPECT_EQ(output_of(BELAY_FORTRAN_BLOCKS_TEST, 2, folder), "all is well\n");
}
#endif

}  // namespace
}  // namespace belay::test
