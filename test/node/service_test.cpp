// The node level as an application meets it.

#include "node_job.hpp"
#include "support/disk_fixture.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t rows = 20'000;

// Its array has rows + step rows, counting up from a number that tells the rank and the step.
struct Solver : ProtectedState {
  explicit Solver(const Options& options) : ProtectedState(options) { set(0); }

  static std::vector<double> values_at(std::int64_t step) {
    return ramp_of(rows + step, (1e6 * rank()) + step);
  }
  void set(std::int64_t step) const {
    std::ranges::copy(values_at(step), depth.overwrite(rows + step).begin());
  }
  void run_to(std::int64_t end) {
    while (service.step() < end) {
      set(service.step() + 1);
      ASSERT_FALSE(service.finish_step());
    }
    service.wait();
  }
  void expect_from(const std::optional<SnapshotCopy>& copy, Level level, std::int64_t step) const {
    ASSERT_TRUE(copy);
    EXPECT_EQ(copy->level, level);
    EXPECT_EQ(copy->step, step);
    EXPECT_TRUE(values_of(depth) == values_at(step));
  }

  Array<double> depth = state.allocate<double>("depth", rows, {.layout = "cells"});
};

class NodeService : public testing::Test {
 protected:
  NodeService() { options.node.every = 2; }

  void add_disk(Interval every) { options.disk = {.every = every, .directory = folder / "disk"}; }
  void run_and_stop_at(std::int64_t step) const {
    Solver run(options);
    EXPECT_FALSE(run.service.resume());
    run.run_to(step);
    run.service.suspend();
  }
  void lose(const std::vector<int>& nodes) const {
    on_first([&] {
      for (const int node : nodes) lose_node(folder / "nodes", node);
    });
  }

  RamDir folder;
  Options options = node_options(folder / "nodes", {2, 1});
};

TEST_F(NodeService, ResumesWithoutTheDiskAndLeavesNothingOnCompletion) {
  add_disk(4);
  run_and_stop_at(9);
  lose({1});
  Solver run(options);
  run.expect_from(run.service.resume(), Level::node, 8);
  EXPECT_TRUE(run.has_warned("rebuilt")) << run.warnings;
  run.run_to(12);
  run.service.close();
  EXPECT_TRUE(fs::is_empty(folder / "nodes"));
}

TEST_F(NodeService, TooMuchLostGoesOnToTheDiskAndIsProtectedAgain) {
  add_disk(6);
  run_and_stop_at(6);
  lose({0, 1});
  {
    Solver run(options);
    run.expect_from(run.service.resume(), Level::disk, 6);
    EXPECT_TRUE(run.has_warned("more is lost than the redundancy 2+1 covers")) << run.warnings;
    run.service.suspend();
  }
  lose({2});
  Solver run(options);
  run.expect_from(run.service.resume(), Level::node, 6);
}

TEST_F(NodeService, TooMuchLostWithoutADiskIsAnErrorThatRemovesNothing) {
  run_and_stop_at(4);
  lose({0, 1});
  for (int launch = 0; launch < 2; ++launch) {
    Solver run(options);
    EXPECT_TRUE(
        all_throw(ErrorCode::damaged, "step 4 cannot be recovered", [&] { run.service.resume(); }));
  }
}

TEST_F(NodeService, AnotherRankCountGoesOnToTheDisk) {
  add_disk(3);
  run_and_stop_at(4);
  on_ranks(2, [&](MPI_Comm comm, int) {
    std::string warnings;
    options.logger = [&](Severity, std::string_view text) { warnings += text; };
    Registry state;
    state.allocate<double>("depth", 0, {.layout = "cells"});
    Service service(comm, state, options);
    const auto copy = service.resume();
    EXPECT_EQ(copy->level, Level::disk);
    EXPECT_EQ(copy->step, 3);
    for (const char* words : {"needs 3 nodes", "ranks, and this job has 2"}) {
      EXPECT_EQ(warnings.find(words) != std::string::npos, rank() == 0) << warnings;
    }
    service.close();
  });
  EXPECT_TRUE(fs::is_empty(folder / "nodes"));
}

TEST_F(NodeService, OneNodeSaysWhatItSurvives) {
  options.node.ranks_per_node = ranks();
  const Solver run(options);
  EXPECT_TRUE(run.has_warned("survives a killed job but not the loss of its node"));
  EXPECT_EQ(std::ranges::count(run.warnings, '\n'), rank() == 0 ? 1 : 0);
}

TEST_F(NodeService, ALiveRunEscalatesThroughTheLevelAndAbandonsForGood) {
  add_disk(100);
  options.memory.depth = 1;
  options.node.keep = 2;
  options.recovery.attempts_per_snapshot = 1;
  {
    Solver run(options);
    run.service.start();
    run.run_to(7);
    lose({2});
    const std::vector<std::pair<Level, int>> expected{
        {Level::memory, 7}, {Level::node, 6}, {Level::node, 4}};
    for (const auto& [level, step] : expected) {
      run.set(99);
      const auto fall = run.service.finish_step(false);
      ASSERT_TRUE(fall);
      run.expect_from(fall->restored, level, step);
    }
    run.service.suspend();
  }
  Solver run(options);
  run.expect_from(run.service.resume(), Level::node, 4);
}

TEST_F(NodeService, RollsBackTenTimesAcrossARegridWithoutARing) {
  options.memory.every = never;
  Solver run(options);
  run.service.start();
  run.run_to(2);
  for (int round = 0; round < 10; ++round) {
    run.set(1000 * round);
    run.ramp("late", 5, 0);
    run.expect_from(run.service.rollback(), Level::node, 2);
    EXPECT_FALSE(run.state.contains("late"));
  }
}

TEST_F(NodeService, ArraysMayBeOverwrittenAsSoonAsASaveReturns) {
  {
    Solver run(options);
    run.set(3);
    run.service.snapshot({.step = 3, .level = Level::node});
    run.set(4);
    run.service.suspend();
  }
  Solver run(options);
  run.expect_from(run.service.resume(), Level::node, 3);
}

TEST_F(NodeService, ARestoreMayAskForAnotherCut) {
  run_and_stop_at(2);
  std::vector<double> all;
  for (int writer = 0; writer < ranks(); ++writer) {
    std::ranges::copy(ramp_of(rows + 2, (1e6 * writer) + 2), std::back_inserter(all));
  }
  const std::size_t first = std::array<std::size_t, 3>{0, 5, 5}[std::min(rank(), 2)];
  const std::size_t count = rank() == 0 ? 5 : is_last_rank() ? all.size() - 5 : 0;
  Solver run(options);
  run.service.resume([&](Checkpoint& checkpoint) {
    EXPECT_EQ(checkpoint.level(), Level::node);
    EXPECT_EQ(checkpoint.contents().arrays.at(0).rows, all.size());
    checkpoint.restore(run.state, {.rows = {{"cells", count}}});
  });
  EXPECT_TRUE(values_of(run.depth) == to_vector(std::span(all).subspan(first, count)));
}

TEST_F(NodeService, TwoDeathsWhileRestoringAreReportedAndCanBeSkipped) {
  run_and_stop_at(4);
  for (int launch = 0; launch < 2; ++launch) {
    NodeJob job(options);
    job.store->begin_restore(job.store->candidates().at(0));
  }
  options.disk.skip_after_crashes = true;
  Solver run(options);
  run.expect_from(run.service.resume(), Level::node, 2);
  EXPECT_TRUE(run.has_warned("2 launches died while restoring")) << run.warnings;
}

TEST_F(NodeService, AHostThatSatOutALaunchDoesNotBringBackAnOldRun) {
  run_and_stop_at(8);
  on_first([&] { fs::copy(folder / "nodes", folder / "old", fs::copy_options::recursive); });
  {
    Solver run(options);
    run.service.start();
    run.run_to(2);
    run.service.suspend();
  }
  on_first([&] {
    for (int node = 0; node < ranks(); ++node) {
      fs::rename(folder / fmt::format("old/node-{}", node),
                 folder / fmt::format("nodes/node-1{}", node));
    }
  });
  Solver run(options);
  run.expect_from(run.service.resume(), Level::node, 2);
  run.service.close();
  EXPECT_TRUE(fs::is_empty(folder / "nodes"));
}

}  // namespace
}  // namespace belay::test
