// Restarts whose Restorer does more than restore.

#include "service/seams.hpp"

namespace belay::test {
namespace {

TEST_F(Seams, ARestartMayAskForALayoutThatOnlyTheNewLaunchHas) {
  for (const int levels : {1, 2}) {
    ProtectedState run(on_disk(1));
    RestoreOptions options{.missing = RestoreOptions::Missing::keep};
    for (int level = 0; level < levels; ++level) {
      const std::string name = std::to_string(level);
      run.state.allocate_patches<double>(name + "/u", 1, {.layout = "boxes " + name});
      run.ramp(name + "/v", 2, 0, {.layout = "cells " + name});
      options.keys["boxes " + name] = {};
      options.rows["cells " + name] = 2;
    }
    if (levels == 2) {
      RestoreOptions misspelt = options;
      misspelt.keys["boxes 2"] = {};
      EXPECT_TRUE(
          all_throw(ErrorCode::unknown_name, "boxes 2", [&] { run.service.resume(misspelt); }));
    }
    EXPECT_EQ(run.service.resume(options).has_value(), levels == 2);
  }
}

// Patch k holds k, and `owners` says which rank has it.
struct Blocks {
  Blocks(MPI_Comm comm, int size, const Options& options)
      : ranks(size), service(comm, state, options) {
    state.bind("owners", owners, replicated);
    state.bind_patches<double>("u", 1, [this](PatchList<double>& list) {
      for (const std::uint64_t key : mine()) list.add({key, 1, &values[key]});
    });
  }
  void distribute(int shift) {
    for (std::size_t key = 0; key < owners.size(); ++key) owners[key] = (key + shift) % ranks;
  }
  [[nodiscard]] std::vector<std::uint64_t> mine() const {
    std::vector<std::uint64_t> keys;
    for (std::size_t key = 0; key < owners.size(); ++key) {
      if (owners[key] == rank()) keys.push_back(key);
    }
    return keys;
  }

  int ranks;
  std::vector<int> owners = std::vector<int>(6);
  std::vector<double> values = ramp_of(6, 0);
  Registry state;
  Service service;
};

TEST_F(Seams, ARollbackToTheCheckpointGivesTheStateThatTheRestorerMade) {
  Options options = on_disk(never);
  options.memory.every = never;
  on_ranks(2, [&](MPI_Comm comm, int size) {
    Blocks run(comm, size, options);
    run.distribute(0);
    run.service.snapshot({.level = Level::disk});
    run.service.close();
  });
  // Another rank count, another map on the same count, and the same map again.
  for (const auto& [shift, rewrites] : {std::pair{0, ranks() > 2}, {1, ranks() > 1}, {1, false}}) {
    Blocks run(MPI_COMM_WORLD, ranks(), options);
    run.service.resume([&, by = shift](Checkpoint& checkpoint) {
      checkpoint.restore(run.state, {.only = {"owners"}});
      run.distribute(by);
      checkpoint.restore(run.state, {.except = {"owners"}, .keys = {{"u", run.mine()}}});
    });
    const std::vector<int> owners = run.owners;
    std::ranges::fill(run.values, -1);
    EXPECT_EQ(run.service.rollback().level, Level::disk);
    EXPECT_EQ(run.owners, owners);
    for (const std::uint64_t key : run.mine()) EXPECT_EQ(run.values[key], key);
    EXPECT_EQ(run.service.statistics()[Level::disk].saves, rewrites ? 1U : 0U);
    run.service.close();
  }
}

// A launch whose Restorer notes the rank count in a replicated value.
struct Counted : SimulatedJob {
  explicit Counted(const Options& options) : SimulatedJob(options) {
    state.remove("cost");
    state.bind("ranks", count);
    service.resume([&](Checkpoint& checkpoint) {
      checkpoint.restore(state);
      count = ranks();
    });
  }
  int count = ranks();
};

class OtherRankCount : public Seams {
 protected:
  void SetUp() override {
    if (ranks() == 1) GTEST_SKIP();
    options.memory.every = never;
    options.disk.background = false;
    on_ranks(1, [&](MPI_Comm comm, int size) {
      SimulatedJob job(options, 0, comm);
      job.state.remove("cost");
      job.state.bind("ranks", size);
      job.service.start();
      job.take_steps(2);
      job.service.close();
    });
  }
  Options options = on_disk(1);
};

TEST_F(OtherRankCount, ALaterLaunchDoesNotGoBackToWhatNeedsTheRestorer) {
  Counted(options).service.close();
  Counted job(options);
  for (int attempt = 0; attempt < 8; ++attempt) {
    EXPECT_EQ(job.step(false).value().restored.step, 2);
    EXPECT_EQ(job.count, ranks());
  }
  job.service.close();
}

TEST_F(OtherRankCount, TheReplacedCheckpointGoesWhenRetentionReachesItsStep) {
  Counted job(options);
  job.take_steps(options.disk.keep - 1);
  EXPECT_EQ(steps_that_are(CheckpointState::superseded), Steps{2});
  job.take_steps(1);
  EXPECT_EQ(steps_that_are(CheckpointState::superseded), Steps{});
  job.service.close();
}

TEST_F(OtherRankCount, AFullDiskDoesNotPreventTheRestart) {
  SimulatedJob job(options);
  int count = 0;
  job.state.remove("cost");
  job.state.bind("ranks", count);
  job.files->before = [](std::string_view operation, const auto& /*path*/) {
    if (operation == "reserve") throw Error(ErrorCode::no_space, "the disk is full");
  };
  const auto copy = job.service.resume([&](Checkpoint& checkpoint) {
    checkpoint.restore(job.state);
    count = ranks();
  });
  EXPECT_EQ(copy.value().step, 2);
  job.service.close();
}

}  // namespace
}  // namespace belay::test
