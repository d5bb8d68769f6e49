// One job owns a folder, whatever locks do.

#include <csignal>

#include "cluster.hpp"

namespace belay::test {
namespace {

// A launch that waited under this would run into the tests' time-out.
const std::string patient = "BELAY_DISK_CLAIM_TIMEOUT=600";
const std::string impatient = "BELAY_DISK_CLAIM_TIMEOUT=4";

JobSetup on_host(const std::string& host, const std::string& locks, const std::string& patience) {
  return {0, {"NODE_CACHE_HOST=" + host, "NODE_CACHE_LOCKS=" + locks, patience}};
}

class Ownership : public ClusterTest, public testing::WithParamInterface<std::string> {};

TEST_P(Ownership, ASecondJobIsToldWhoHoldsTheFolderAndHarmsNothing) {
  PausedJob first(*this, {"start", "run=2"}, {"run=4"}, on_host("alpha", GetParam(), impatient));
  const auto before = fingerprint("run", Claims::left_out);
  for (const char* host : {"alpha", "beta"}) {
    SCOPED_TRACE(host);
    const Outcome second = job({"start", "run=1"}, on_host(host, GetParam(), impatient));
    EXPECT_TRUE(failed_with(second, ErrorCode::in_use));
    EXPECT_THAT(second.out, AllOf(HasSubstr("alpha"), HasSubstr(std::to_string(first.pid()))));
    EXPECT_EQ(fingerprint("run", Claims::left_out), before);
  }
  EXPECT_TRUE(succeeded(first.finish()));
  EXPECT_THAT(sound_steps("run"), testing::ElementsAre(4, 3, 2));
}

TEST_P(Ownership, ARelaunchDoesNotWaitForADeadProcessOfItsHost) {
  JobSetup setup = on_host("alpha", GetParam(), patient);
  setup.variables = setup.variables + Words{"BELAY_NODE_DIRECTORY=nodes", "BELAY_NODE_EVERY=1"};
  PausedJob first(*this, {"start", "run=2"}, {}, setup);
  first.send(SIGKILL);
  first.finish();
  EXPECT_TRUE(succeeded(job({"resume", "run=3"}, setup), "resumed 2"));
}

TEST_P(Ownership, ARelaunchOnAnotherHostWaitsAndTakesOver) {
  PausedJob first(*this, {"start", "run=2"}, {}, on_host("alpha", GetParam(), impatient));
  first.send(SIGKILL);
  first.finish();
  const Outcome second = job({"resume", "run=3"}, on_host("beta", GetParam(), impatient));
  EXPECT_TRUE(succeeded(second, "resumed 2"));
  EXPECT_GT(second.seconds, 1) << "a live owner may be silent for as long";
  EXPECT_THAT(sound_steps("run"), testing::ElementsAre(3, 2, 1));
}

INSTANTIATE_TEST_SUITE_P(Locks, Ownership, testing::ValuesIn(lock_modes),
                         [](const auto& mode) { return mode.param; });

class LostFolder : public ClusterTest, public testing::WithParamInterface<bool> {};

TEST_P(LostFolder, AJobThatWasFrozenAndReplacedChangesNothing) {
  const bool successor_has_ended = GetParam();
  PausedJob first(*this, {"start", "run=2"}, {"run=9"}, on_host("alpha", "local", impatient));
  first.send(SIGSTOP);
  PausedJob second(*this, {"resume", "run=4"}, {}, on_host("beta", "local", impatient));
  if (successor_has_ended) {
    EXPECT_TRUE(succeeded(second.finish()));
  }
  const auto before = fingerprint("run", Claims::left_out);
  first.send(SIGCONT);
  EXPECT_TRUE(failed_with(first.finish(), ErrorCode::in_use));
  EXPECT_EQ(fingerprint("run", Claims::left_out), before);
  if (successor_has_ended) return;
  EXPECT_TRUE(failed_with(job({"start"}, on_host("beta", "local", impatient)), ErrorCode::in_use));
  EXPECT_TRUE(succeeded(second.finish()));
}

INSTANTIATE_TEST_SUITE_P(Successor, LostFolder, testing::Bool(),
                         [](const auto& ended) { return ended.param ? "ended" : "live"; });

using CopiedFolder = ClusterTest;

TEST_F(CopiedFolder, TheClaimOfALiveJobDoesNotHoldInACopy) {
  PausedJob first(*this, {"start", "run=2"}, {"run=5"}, {0, {impatient}});
  shell("cp -r run copied; cp -al run linked");
  for (const std::string copy : {"copied", "linked"}) {
    EXPECT_TRUE(succeeded(
        job({"resume", "run=3"}, {0, {impatient, "BELAY_DISK_DIRECTORY=" + copy}}), "resumed 2"));
    EXPECT_THAT(sound_steps(copy), testing::ElementsAre(3, 2, 1)) << copy;
  }
  EXPECT_TRUE(succeeded(first.finish()));
  EXPECT_THAT(sound_steps("run"), testing::ElementsAre(5, 4, 3));
}

class SharedNodeDirectory : public ClusterTest, public testing::WithParamInterface<std::string> {};

TEST_P(SharedNodeDirectory, RelaunchesResumeOnAnyNumberOfNodes) {
  int step = 0;
  for (const int ranks_per_node : {1, 1, 1, 2, 4, 1}) {
    SCOPED_TRACE(testing::Message() << "step " << step << ", " << ranks_per_node << " per node");
    const Outcome outcome =
        job({"resume", "run=" + std::to_string(step + 2), "suspend"},
            {4,
             {"BELAY_DISK_DIRECTORY=", "BELAY_DISK_EVERY=", "BELAY_NODE_DIRECTORY=nodes",
              "BELAY_NODE_EVERY=1", "BELAY_NODE_REDUNDANCY=" + GetParam(),
              "BELAY_NODE_RANKS_PER_NODE=" + std::to_string(ranks_per_node),
              "NODE_CACHE_LOCKS=local", "NODE_CACHE_NFS=1", patient}});
    ASSERT_TRUE(succeeded(
        outcome, step == 0 ? "started afresh" : "resumed " + std::to_string(step) + " from node"));
    step += 2;
  }
}

INSTANTIATE_TEST_SUITE_P(Redundancy, SharedNodeDirectory, testing::Values("none", "partner"),
                         [](const auto& redundancy) { return redundancy.param; });

}  // namespace
}  // namespace belay::test
