// Each way to recover, against the digest of a plain run. Both programs regrid in steps 3, 5, 7...

#include <gmock/gmock.h>

#include "support/launch.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

using testing::HasSubstr;
using Inputs = std::vector<std::string>;

class AmrexProgram : public testing::TestWithParam<const char*> {
 protected:
  Outcome run(Inputs inputs, int rank_count = 2) {
    inputs.insert(inputs.begin(), {GetParam(), "max_step=8", "amrex.verbose=0"});
    return launch(inputs, {AMREX_HAS_MPI ? rank_count : 1, folder.path(), {"OMP_NUM_THREADS=1"}});
  }
  Outcome run_with_checkpoints(Inputs inputs, int rank_count = 2) {
    inputs.insert(inputs.begin(), {"belay.disk.directory=backups", "belay.disk.every=4"});
    return run(inputs, rank_count);
  }
  static std::string digest_of(const Outcome& outcome) {
    EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
    const std::size_t start = outcome.out.find("digest ");
    return outcome.out.substr(start, outcome.out.find('\n', start) - start);
  }
  std::string plain(const Inputs& inputs = {}) {
    static std::map<std::pair<std::string, Inputs>, std::string> known;
    std::string& digest = known[{GetParam(), inputs}];
    return digest.empty() ? digest = digest_of(run(inputs, 1)) : digest;
  }

  TempDir folder;
};
INSTANTIATE_TEST_SUITE_P(AmrCore, AmrexProgram, testing::Values(BELAY_EXAMPLE_AMREX));
#ifdef BELAY_AMR_LEVEL_APP
INSTANTIATE_TEST_SUITE_P(AmrLevel, AmrexProgram, testing::Values(BELAY_AMR_LEVEL_APP));
#endif

TEST_P(AmrexProgram, TakesBackANanJustAfterARegrid) {
  for (const char* step : {"inject_nan=5", "inject_nan=6"}) {
    const Outcome outcome = run({step});
    EXPECT_EQ(digest_of(outcome), plain());
    EXPECT_THAT(outcome.out,
                testing::ContainsRegex("failed: level2/.* at cell .* of level 2 is NaN"));
  }
}

TEST_P(AmrexProgram, TakesBackALevelThatAppearsOrVanishes) {
  EXPECT_EQ(digest_of(run({"cap_until=5", "inject_nan=5"})), plain({"cap_until=5"}));
  EXPECT_EQ(digest_of(run({"cap_from=5", "inject_nan=5"})), plain({"cap_from=5"}));
  EXPECT_NE(plain({"cap_from=5"}), plain());
}

TEST_P(AmrexProgram, KeepsItsRemedyAfterARepeatedFallUnlessTheInputsChange) {
  const std::string slowed = plain({"halve_cfl=3"});
  EXPECT_NE(slowed, plain());
  run_with_checkpoints({"inject_nan=3", "times=2", "max_step=4"});
  EXPECT_EQ(digest_of(run_with_checkpoints({"belay.disk.every=never"})), slowed);
  const Outcome changed = run_with_checkpoints({"cfl=0.125"});
  EXPECT_THAT(changed.err, HasSubstr("cfl is now 0.125 in the inputs"));
  EXPECT_NE(digest_of(changed), slowed);
}

TEST_P(AmrexProgram, RetriesOneLevel) {
  const Outcome outcome = run({"spoil_level=4", "times=2"});
  EXPECT_EQ(digest_of(outcome), plain());
  EXPECT_EQ(occurrences(outcome.out, "level 2 tries again"), 2);
  EXPECT_EQ(occurrences(outcome.out, "failed"), 0);
}

TEST_P(AmrexProgram, ResumesAfterAKillAndFallsBackToItsCheckpoint) {
  EXPECT_NE(run_with_checkpoints({"kill=7", "belay.disk.background=false"}).exit_code, 0);
  const Outcome outcome = run_with_checkpoints({"inject_nan=7", "belay.memory.every=never"});
  EXPECT_THAT(outcome.out, HasSubstr("from step 4\n"));
  EXPECT_THAT(outcome.out, HasSubstr("back to step 4 from disk"));
  EXPECT_EQ(digest_of(outcome), plain());
}

TEST_P(AmrexProgram, RestartsOnMoreRanksAndInOtherBoxes) {
  for (const char* boxes :
       {"amr.max_grid_size=16", "amr.max_grid_size=8", "amr.max_grid_size=32"}) {
    std::filesystem::remove_all(folder / "backups");
    run_with_checkpoints({"max_step=3", "belay.disk.every=3", "belay.disk.format=hdf5"});
    const Outcome outcome =
        run_with_checkpoints({boxes, "inject_nan=4", "belay.memory.every=never"}, 3);
    EXPECT_THAT(outcome.out, HasSubstr("from step 3\n"));
    EXPECT_EQ(digest_of(outcome), plain()) << boxes;
  }
}

TEST_P(AmrexProgram, RestartsWithAnotherMaxLevel) {
  run_with_checkpoints({"max_step=4", "amr.max_level=1"});
  EXPECT_EQ(digest_of(run_with_checkpoints({"inject_nan=5"})), plain({"cap_until=5"}));
  std::filesystem::remove_all(folder / "backups");
  run_with_checkpoints({"max_step=4"});
  EXPECT_EQ(digest_of(run_with_checkpoints({"amr.max_level=1", "inject_nan=5"})),
            plain({"cap_from=5"}));
}

}  // namespace
}  // namespace belay::test
