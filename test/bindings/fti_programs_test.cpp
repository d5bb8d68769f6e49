// FTI programs in C and Fortran, launched as their users would.

#include <fmt/core.h>

#include "belay/inspect.hpp"
#include "support/launch.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

class FtiProgram : public testing::Test {
 protected:
  void configure(std::string_view keys) const {
    write_file(
        folder / "config.fti",
        fmt::format(
            "[basic]\ngroup_size = 1\nverbosity = 3\nckpt_dir = local\nglbl_dir = global\n{}",
            keys));
  }
  [[nodiscard]] std::string output_of(const std::vector<std::string>& command,
                                      int rank_count) const {
    const Outcome run =
        launch(command, {.ranks = rank_count, .directory = folder.path(), .timeout_seconds = 60});
    EXPECT_EQ(run.exit_code, 0) << run.err;
    return run.out;
  }

  TempDir folder;
};

TEST_F(FtiProgram, WritesOnFourRanksAndRestartsOnThreeBitForBit) {
  configure("node_size = 1\nh5_single_file_prefix = plain\n");
  const std::string plain = output_of({BELAY_EXAMPLE_FTI_RESIZE, "config.fti", "45"}, 1);
  configure("node_size = 1\n");
  EXPECT_NE(output_of({BELAY_EXAMPLE_FTI_RESIZE, "config.fti", "25"}, 4), plain);
  configure("node_size = 1\n[restart]\nfailure = 3\n");
  EXPECT_EQ(output_of({BELAY_EXAMPLE_FTI_RESIZE, "config.fti", "45"}, 3),
            "from step 20" + plain.substr(plain.find(':')));
  const Outcome header =
      launch({"h5dump", "-H", "-d", "plate", folder / "global/VPR-h5-ID00000004.h5"});
  if (header.exit_code != 127) {
    EXPECT_GT(occurrences(header.out, "( 50, 40 )"), 0) << header.out << header.err;
  }
}

TEST_F(FtiProgram, GivesExtentsOfAnyWidthAndHearsFromItsHead) {
  configure(
      "node_size = 2\nhead = 1\ninline_l4 = 0\nkeep_last_ckpt = 1\n[advanced]\ngeneral_tag = 77\n");
  EXPECT_EQ(output_of({BELAY_FTI_EXTENTS}, 4), "0 failures, and reply 4 under tag 77\n");
  const CheckpointReader file(std::filesystem::directory_iterator(folder / "global")->path() /
                              "belay");
  std::string shapes;
  for (const StoredArray& array : file.contents().arrays) {
    if (array.name.size() == 1)
      shapes += fmt::format("{}:{} ", array.name, to_string(Shape(array.options.row_shape)));
  }
  EXPECT_TRUE(shapes.starts_with("a:3 b:3 c:3 d:2 x 3 e:")) << shapes;
}

#ifdef BELAY_FTI_FORTRAN_TEST
TEST_F(FtiProgram, InFortranRecoversEveryKindOfVariable) {
  configure("node_size = 1\n");
  EXPECT_EQ(output_of({BELAY_FTI_FORTRAN_TEST}, 2), "status 0 on 2\n");
  EXPECT_EQ(output_of({BELAY_FTI_FORTRAN_TEST}, 2), "status 1 on 2\n");
}
#endif

}  // namespace
}  // namespace belay::test
