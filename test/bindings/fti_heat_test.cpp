#include <fmt/core.h>

#include <bit>
#include <map>
#include <set>

#include "belay/node_copies.hpp"
#include "support/launch.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;

/// The heat solver in a folder of its own, with one working rank per node.
class HeatJob {
 public:
  HeatJob(std::string levels, std::string mode, int nodes = 4, int group = 4, int head = 0)
      : levels_(std::move(levels)), mode_(std::move(mode)), nodes_(nodes), head_(head) {
    write_file(folder_ / "config.fti",
               fmt::format("[Basic]\nHead = {}\nNode_size = {}\nGroup_size = {}\nVerbosity = 3\n"
                           "Ckpt_dir = local\nGlbl_dir = global\n",
                           head, head + 1, group));
  }

  void die_at(int step) const { EXPECT_NE(run(std::to_string(step)).exit_code, 0); }
  void lose(const std::vector<int>& nodes) const {
    for (const int node : nodes) fs::remove_all(folder_ / fmt::format("local/node-{}", node));
  }
  [[nodiscard]] Outcome run(const std::string& fatal_step = "-1") const {
    return launch(
        {BELAY_EXAMPLE_FTI, "config.fti", levels_, mode_, fatal_step},
        {.ranks = nodes_ * (head_ + 1), .directory = folder_.path(), .timeout_seconds = 60});
  }

  /// With the result of a run that nothing has disturbed, and with nothing left behind.
  void expect_to_finish_from(int step) const {
    static std::map<int, std::string> digests;
    std::string& digest = digests[nodes_];
    if (digest.empty()) {
      const std::string plain = HeatJob("1", "plain", nodes_, 1).run().out;
      digest = plain.substr(plain.find(": "));
    }
    const Outcome outcome = run();
    EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
    EXPECT_EQ(outcome.out, fmt::format("from step {} on {} ranks{}", step, nodes_, digest));
    EXPECT_TRUE(has_failure(0));
    EXPECT_TRUE(fs::is_empty(folder_ / "local") && fs::is_empty(folder_ / "global"));
  }

  [[nodiscard]] fs::path node_directory() const { return folder_ / "local"; }

  [[nodiscard]] bool has_failure(int value) const {
    const std::string config = read_file(folder_ / "config.fti");
    return config.find(fmt::format("failure = {}\n", value)) != std::string::npos;
  }

 private:
  TempDir folder_;
  std::string levels_;
  std::string mode_;
  int nodes_;
  int head_;
};

TEST(FtiHeat, RecoversOnEachLevelWithTheNodesLostThatItAllows) {
  // On level 2 two nodes that are no neighbours, and on level 3 any half of the group.
  const std::vector<std::vector<int>> plain_losses{{}, {0, 2}, {0, 1}, {0, 1, 2, 3}};
  const std::vector<std::vector<int>> other_losses{{}, {1, 3}, {0, 3}, {0, 1, 2, 3}};
  for (int level = 1; level <= 4; ++level) {
    for (const bool is_plain : {true, false}) {
      SCOPED_TRACE(fmt::format("level {}, plain: {}", level, is_plain));
      const HeatJob job(std::to_string(level), is_plain ? "plain" : "incremental");
      job.die_at(37);
      EXPECT_TRUE(job.has_failure(1));
      job.lose((is_plain ? plain_losses : other_losses)[level - 1]);
      job.expect_to_finish_from(30);
    }
  }
}

TEST(FtiHeat, TakesTheNewestCheckpointThatSurvives) {
  const std::vector<std::pair<std::vector<int>, int>> cases{
      {{}, 40}, {{1}, 30}, {{2, 3}, 20}, {{0, 1, 2}, 10}};
  for (const auto& [lost, step] : cases) {
    const HeatJob job("8321", "plain");
    job.die_at(45);
    job.lose(lost);
    job.expect_to_finish_from(step);
  }
}

TEST(FtiHeat, KeepsOlderLevelsThroughARestart) {
  const HeatJob job("3111", "incremental");
  job.die_at(25);
  job.die_at(35);
  job.lose({1, 2});
  job.expect_to_finish_from(10);
}

TEST(FtiHeat, ARestartRebuildsTheOlderLevelsToo) {
  const HeatJob job("32", "plain");
  job.die_at(25);
  job.lose({1});
  job.die_at(25);
  job.lose({2, 3});
  job.expect_to_finish_from(10);
}

// Nodes 2 and 3 would be a pair of partners, but are in different groups.
TEST(FtiHeat, LevelTwoSurvivesWhatFtiDoesInOddGroups) {
  const HeatJob job("2", "plain", 6, 3);
  job.die_at(25);
  job.lose({2, 3});
  job.expect_to_finish_from(20);
}

TEST(FtiHeat, SaysSoIfTooMuchIsLost) {
  const HeatJob job("2", "plain");
  job.die_at(25);
  job.lose({0, 1});
  const Outcome outcome = job.run();
  EXPECT_NE(outcome.exit_code, 0);
  EXPECT_NE(outcome.err.find("no checkpoint of execution"), std::string::npos) << outcome.err;
  EXPECT_TRUE(job.has_failure(1));
}

#ifdef BELAY_TOOL
TEST(FtiHeat, TheToolShowsOnlyTheLevelsInUse) {
  const HeatJob job("1", "plain", 2, 2);
  job.die_at(15);
  for (const char* command : {"list", "verify"}) {
    const std::string out = launch({BELAY_TOOL, command, job.node_directory()}).out;
    EXPECT_NE(out.find("level 1"), std::string::npos) << out;
    EXPECT_EQ(out.find("run-"), out.rfind("run-")) << out;
  }
  EXPECT_EQ(launch({BELAY_TOOL, "clean", job.node_directory()}).exit_code, 0);
  EXPECT_TRUE(fs::is_empty(job.node_directory()));
}
#endif

TEST(FtiHeat, HeadsTakeOneRankOfEachNodeAway) {
  const HeatJob job("3", "plain", 4, 4, 1);
  job.die_at(25);
  job.lose({1, 2});
  job.expect_to_finish_from(20);
}

/// golden/fti_v1 holds the counts 1 to 4 of fti_counter.c on the levels 4 to 1. Release 0.1.0 wrote
/// each level as a run of its own.
class FtiGolden : public testing::Test {
 protected:
  void SetUp() override {
    if (std::endian::native != std::endian::little) GTEST_SKIP();
    fs::copy(BELAY_GOLDEN_FOLDER "/fti_v1", folder.path(), fs::copy_options::recursive);
  }
  void add_keys(const std::string& keys) const {
    write_file(folder / "config.fti", read_file(folder / "config.fti") + keys);
  }
  void lose_level(int level) const {
    for (const NodeRun& run : list_node_runs(folder / "local")) {
      if (run.identity.ends_with(fmt::format("level {}", level))) remove_node_run(run);
    }
  }
  void expect_from(int count, const std::string& levels, bool finalizes) const {
    std::vector<std::string> command{BELAY_FTI_COUNTER, "config.fti", levels};
    if (!finalizes) command.emplace_back("leave");
    Launch how{.ranks = 2, .directory = folder.path()};
    // One that leaves without FTI_Finalize keeps its communicators.
    if (!finalizes) how.environment = {"LSAN_OPTIONS=detect_leaks=0"};
    const Outcome outcome = launch(command, how);
    EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
    EXPECT_EQ(outcome.out, fmt::format("from {}\n", count)) << outcome.err;
    if (finalizes) {
      EXPECT_TRUE(fs::is_empty(folder / "local"));
    }
  }

  TempDir folder;
};

TEST_F(FtiGolden, TheNewestIsTakenAndGivenToTheOtherLevels) {
  expect_from(4, "-", false);
  fs::remove_all(folder / "local/node-0");
  expect_from(4, "1", false);
  expect_from(5, "-", true);
  EXPECT_TRUE(fs::is_empty(folder / "global"));
}

TEST_F(FtiGolden, LevelTwoSurvivesALostNode) {
  fs::remove_all(folder / "local/node-1");
  expect_from(3, "-", true);
}

TEST_F(FtiGolden, LevelThreeComesBeforeAnOlderLevelFour) {
  for (const int level : {1, 2}) lose_level(level);
  expect_from(2, "-", true);
}

TEST_F(FtiGolden, LevelFourSurvivesAllNodes) {
  fs::remove_all(folder / "local");
  expect_from(1, "-", true);
}

TEST_F(FtiGolden, FailureTwoTakesOnlyLevelFour) {
  add_keys("failure = 2\n");
  expect_from(1, "3", false);
  expect_from(2, "-", true);
}

TEST_F(FtiGolden, TheArchiveGetsAllThatLevelFourHasHeld) {
  add_keys("[basic]\nkeep_l4_ckpt = 1\n");
  expect_from(4, "44", true);
  std::set<std::string> steps;
  for (const fs::path& file : fs::recursive_directory_iterator(folder / "global/l4_archive")) {
    if (file.extension() == ".belay") steps.insert(file.stem());
  }
  EXPECT_EQ(steps, (std::set<std::string>{"step-00000001", "step-00000004", "step-00000005",
                                          "step-00000006"}));
}

}  // namespace
}  // namespace belay::test
