// Folders that someone has removed or filled.

#include <fstream>

#include "cluster.hpp"
#include "support/small_disk.hpp"

namespace belay::test {
namespace {

class RemovedFolder : public ClusterTest {
 protected:
  const Words removed_at_step_4_{"start", "run=4", "remove=run"};
  const Words every_4_{"BELAY_DISK_EVERY=4"};
};

TEST_F(RemovedFolder, BlocksNoRollbackFromMemory) {
  const Outcome outcome = job(removed_at_step_4_ + Words{"fall", "fall", "fall", "fall", "run=8"},
                              {2, every_4_, false});
  EXPECT_TRUE(succeeded(outcome, "fell back to 3 from memory"));
  EXPECT_THAT(sound_steps("run"), testing::Contains(8));
}

TEST_F(RemovedFolder, IsMadeAndClaimedAgain) {
  PausedJob first(*this, removed_at_step_4_ + Words{"run=8"}, {"run=12"}, {2, every_4_});
  EXPECT_TRUE(failed_with(job({"start"}), ErrorCode::in_use));
  EXPECT_TRUE(succeeded(first.finish()));
  EXPECT_THAT(sound_steps("run"), testing::IsSupersetOf({12, 8}));
}

TEST_F(RemovedFolder, AStopLeavesItsCheckpoint) {
  const Outcome outcome = job(removed_at_step_4_ + Words{"touch=STOP", "run=1000000"},
                              {2, {"BELAY_DISK_EVERY=1000000", "BELAY_STOP_FILE=STOP"}, false});
  ASSERT_TRUE(succeeded(outcome, "stopped at "));
  const int step = std::stoi(outcome.out.substr(outcome.out.find("stopped at ") + 11));
  EXPECT_THAT(sound_steps("run"), testing::Contains(step));
}

TEST_F(RemovedFolder, GivingUpLeavesTheLastGoodStateAndTheFailedOne) {
  const Outcome outcome = job(removed_at_step_4_ + Words{"give-up"},
                              {2, every_4_ + Words{"BELAY_RECOVERY_ATTEMPTS=2"}, false});
  EXPECT_TRUE(failed_with(outcome, ErrorCode::gave_up));
  EXPECT_THAT(outcome.out, HasSubstr("the last good state and the failed one are in"));
  EXPECT_THAT(sound_steps("run"), testing::ElementsAre(4));
  EXPECT_THAT(sound_steps("run", CheckpointState::failed), testing::ElementsAre(5));
}

TEST_F(RemovedFolder, ResumingFromNodeCopiesSaysHowToStartAfresh) {
  const JobSetup setup{2, every_4_ + Words{"BELAY_NODE_EVERY=1", "BELAY_NODE_DIRECTORY=nodes"},
                       false};
  ASSERT_TRUE(succeeded(job({"start", "run=5", "suspend"}, setup)));
  const Outcome usual = job({"resume", "suspend"}, setup);
  EXPECT_TRUE(succeeded(usual, "resumed 5 from node"));
  EXPECT_THAT(usual.out, Not(HasSubstr("belay clean")));

  fs::remove_all(root_ / "run");
  const Outcome outcome = job({"resume"}, setup);
  EXPECT_TRUE(succeeded(outcome, "resumed 5 from node"));
  EXPECT_THAT(outcome.out, testing::ContainsRegex("warning: [^\n]*belay clean"));
}

class FullNodeDirectory : public ClusterTest {
 protected:
  void SetUp() override {
    if (!disk_.mounted()) GTEST_SKIP() << "this process may not mount";
  }
  void fill() const {
    std::ofstream(disk_.path() / "filler") << std::string(std::size_t{5} << 20, 'x');
    ASSERT_EQ(fs::space(disk_.path()).available, 0);
  }

  const SmallDisk disk_{root_ / "small", 4};
  const JobSetup setup_{
      2, {"BELAY_DISK_EVERY=4", "BELAY_NODE_EVERY=1", "BELAY_NODE_DIRECTORY=small/nodes"}, false};
};

TEST_F(FullNodeDirectory, DoesNotPreventResumingFromNodeCopies) {
  ASSERT_TRUE(succeeded(job({"start", "run=5", "suspend"}, setup_)));
  fill();
  EXPECT_TRUE(succeeded(job({"resume", "suspend"}, setup_), "resumed 5 from node"));
}

// The save to the node level that follows may well be an error.
TEST_F(FullNodeDirectory, DoesNotPreventResumingFromDisk) {
  ASSERT_TRUE(succeeded(job({"start", "run=5"}, setup_)));
  fill();
  const Outcome outcome = job({"resume", "suspend"}, setup_);
  EXPECT_THAT(outcome.out, HasSubstr("resumed 4 from disk")) << outcome.err;
}

}  // namespace
}  // namespace belay::test
