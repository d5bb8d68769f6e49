// Where retries, retention, stops, budgets and restarts meet.

#include <cfenv>
#include <cmath>
#include <csignal>

#include "belay/inspect.hpp"
#include "belay/node_copies.hpp"
#include "service/simulated_job.hpp"
#include "support/disk_fixture.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;

class Seams : public testing::Test {
 protected:
  Options on_disk(Interval every) {
    return {.disk = {.every = every, .directory = folder / "disk"}};
  }
  Options on_both(Interval every) {
    Options options = on_disk(every);
    options.node = {.every = every, .directory = folder / "node"};
    return options;
  }
  std::vector<std::int64_t> steps_that_are(CheckpointState state) {
    MPI_Barrier(MPI_COMM_WORLD);
    std::vector<std::int64_t> steps;
    for (const ListedCheckpoint& file : list_checkpoints(folder / "disk")) {
      if (file.state == state) steps.push_back(file.info.step);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return steps;
  }

  TempDir folder;
};

using Steps = std::vector<std::int64_t>;

// Only a remedy that is in force at time 3 helps, and each halves the step.
TEST_F(Seams, RetriesPushOutNothingThatExistedAtTheFirstFall) {
  Options disk = on_disk(2);
  disk.disk.keep = 3;
  const Options node{.node = {.every = 2, .directory = folder / "node", .keep = 2}};
  const Options ring{
      .memory = {.every = 2, .depth = 8, .budget = 4 * 70'000, .compression = Compression::none}};
  for (Options options : {disk, node, ring}) {
    options.recovery.attempts_per_snapshot = 1;
    ProtectedState run(options);
    double time = 0;
    double stride = 1;
    int is_sick = 0;
    run.ramp("ballast", 8000, 0);
    run.state.bind("time", time);
    run.state.bind("is_sick", is_sick);
    run.state.bind("stride", stride, kept);
    run.service.track_time("time");
    run.service.start();
    double earliest = 100;
    while (time < 8) {
      time += stride;
      if (time == 3 && stride == 1) is_sick = 1;
      if (run.service.finish_step(is_sick == 0 || time < 7)) stride /= 2;
      if (stride < 1) earliest = std::min(earliest, time);
      run.service.wait();
    }
    EXPECT_EQ(earliest, 2);
  }
  EXPECT_EQ(steps_that_are(CheckpointState::current).size(), 3U);
}

TEST_F(Seams, IntervalsApplyToAnOwnLoop) {
  for (const Interval every : {Interval(10), Interval(Seconds(10))}) {
    SimulatedJob job(on_both(every));
    for (std::int64_t step = 0; step <= 27; step += 3) {
      job.clock = static_cast<double>(step);
      ASSERT_FALSE(job.service.check());
      job.service.snapshot({.step = step});
    }
    job.service.close();
    EXPECT_EQ(steps_that_are(CheckpointState::current),
              (Steps{every.steps() != 0 ? 21 : 24, 12, 0}));
    EXPECT_EQ(job.saves(Level::node), 3U);
  }
}

TEST_F(Seams, AnOwnLoopThatNeverSaysItsStepIsTold) {
  SimulatedJob job(on_disk(10));
  for (int step = 0; step < 30; ++step) job.service.snapshot();
  EXPECT_TRUE(job.said_once("disk.every counts steps"));
  job.service.close();
}

TEST_F(Seams, ABadStepIsAFallWhateverElseIsWrongWithIt) {
  ProtectedState run({.memory = {.budget = 1 << 20}});
  std::vector<double> cells(100, 1);
  std::vector<double> twin(100);
  bool throws = false;
  run.state.bind("cells", cells, {.layout = "mesh", .checks = finite});
  run.state.bind("twin", twin, {.layout = "mesh"});
  run.service.conserve("mass", [&](ExactSum& sum) { sum.add(cells[0]); });
  run.service.add_check("shaky", [&] { return throws ? throw std::runtime_error("no") : true; });
  run.service.start();

  const std::vector<std::pair<ErrorCode, std::function<void()>>> troubles{
      {ErrorCode::limit_exceeded, [&] { cells.resize(200'000), twin.resize(200'000); }},
      {ErrorCode::size_mismatch, [&] { twin.resize(7); }},
      {ErrorCode::callback_failed, [&] { throws = true; }}};
  const std::vector<std::function<bool()>> faults{[&] { return cells[1] = NAN, true; },
                                                  [] { return false; },
                                                  [&] { return cells[0] = 2, true; }};
  for (const auto& [code, trouble] : troubles) {
    // A rank whose check has thrown has no terms for the sum.
    for (const auto& fault : std::span(faults).first(code == ErrorCode::callback_failed ? 2 : 3)) {
      if (rank() == 0) trouble();
      EXPECT_TRUE(run.service.finish_step(!is_last_rank() || fault())) << to_string(code);
      throws = false;
      EXPECT_FALSE(run.service.finish_step());
    }
    if (rank() == 0) trouble();
    EXPECT_TRUE(all_throw(code, "", [&] { std::ignore = run.service.finish_step(); }));
    throws = false;
    run.service.rollback();
  }
}

TEST_F(Seams, ClosingAfterAnErrorOrDuringOneLeavesTheNodeCopies) {
  for (const bool goes_on : {false, true}) {
    ProtectedState run({.node = {.every = 1, .directory = folder / "node"}});
    run.service.start();
    EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "off",
                          [&] { run.service.snapshot({.level = Level::disk}); }));
    EXPECT_FALSE(goes_on && run.service.finish_step());
    run.service.close();
    EXPECT_EQ(list_node_runs(folder / "node").size(), goes_on ? 0U : 1U);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  ProtectedState run({.node = {.every = 1, .directory = folder / "node"}});
  run.service.start();
  const auto fail_and_close = [&] {
    const std::shared_ptr<Service> closer(&run.service, [](Service* it) { it->close(); });
    throw std::runtime_error("the solver has failed");
  };
  EXPECT_THROW(fail_and_close(), std::runtime_error);
  EXPECT_EQ(list_node_runs(folder / "node").size(), 1U);
}

TEST_F(Seams, OfTwoFailuresOneIsThrownAndTheOtherLogged) {
  SimulatedJob job(on_both(1));
  job.service.start();
  job.service.wait();
  job.files->before = [](std::string_view operation, const fs::path&) {
    if (operation == "reserve") detail::fail(ErrorCode::no_space, "it is full");
  };
  std::string said = error_of([&] {
                       std::ignore = job.step();
                       job.service.wait();
                     }).what();
  if (const auto later = detail::attempt([&] { job.service.close(); })) said += later->what();
  for (const std::string& message : job.messages) said += message;
  for (const char* level : {"to the node level", "to the disk level"}) {
    EXPECT_TRUE(rank() != 0 || said.find(level) != std::string::npos) << said;
  }
}

TEST_F(Seams, GivingUpBringsTheLastGoodStateFromTheNodesToTheDisk) {
  Options options = on_both(never);
  options.memory.every = never;
  options.node.every = 1;
  options.recovery.attempts = 0;
  SimulatedJob job(options);
  job.service.start();
  job.take_steps(7);
  EXPECT_TRUE(all_throw(ErrorCode::gave_up, "the last good state and the failed one are in",
                        [&] { job.step(false); }));
  EXPECT_EQ(job.steps, 8);
  EXPECT_EQ(steps_that_are(CheckpointState::failed), Steps{8});
  EXPECT_EQ(job.service.restart(folder / "disk").step, 7);
  EXPECT_EQ(job.steps, 7);
  job.service.close();
}

TEST_F(Seams, ACopyThatDoesNotFitIsNeitherCountedNorCalledDamaged) {
  Options options = on_disk(never);
  options.memory.every = never;
  {
    ProtectedState former(options);
    former.ramp("old", 3, 0);
    former.service.snapshot({.level = Level::disk});
  }
  ProtectedState run(options);
  run.ramp("old", 3, 0);
  run.ramp("new", 3, 0);
  run.service.resume({.missing = RestoreOptions::Missing::keep});
  const Error error = error_of([&] { std::ignore = run.service.finish_step(false); });
  EXPECT_EQ(error.code(), ErrorCode::nothing_to_restore);
  EXPECT_EQ(error.cause().find("damaged"), std::string::npos) << error.cause();
  EXPECT_EQ(error.cause().find("last good state"), std::string::npos) << error.cause();
  EXPECT_EQ(run.service.statistics().damaged_snapshots, 0U);
}

TEST_F(Seams, AStopDuringRetriesKeepsTheRemedyThoughTheDiskHasThatStep) {
  Options options = on_both(5);
  options.stop.signals = {SIGUSR1};
  for (const bool is_first_launch : {true, false}) {
    SimulatedJob job(options);
    double stride = 1;
    job.state.bind("stride", stride, kept);
    job.service.resume();
    if (is_first_launch) {
      job.take_steps(5);
      ASSERT_TRUE(job.step(false));
      stride = 0.5;
      std::raise(SIGUSR1);
      ASSERT_TRUE(job.step(false) && job.service.stop_reason());
    }
    EXPECT_EQ(stride, 0.5);
    EXPECT_EQ(job.steps, 5);
    job.service.close();
  }
}

TEST_F(Seams, ChecksAndSumsRunOncePerStep) {
  Options by_clock{.memory = {.every = Seconds(0.5)}};
  // The save in flight holds the room that the next snapshot needs.
  Options tight = on_disk(1);
  tight.memory = {.depth = 1, .budget = 2 * 70'000};
  for (const Options& options : {by_clock, tight}) {
    SimulatedJob job(options);
    job.state.allocate<double>("ballast", 8000);
    int checks = 0;
    int sums = 0;
    job.service.add_check("count", [&] { return ++checks > 0; });
    job.service.conserve("sum", [&](ExactSum&) { ++sums; });
    job.service.start();
    job.take_steps(20);
    EXPECT_EQ(checks, 21);
    EXPECT_EQ(sums, 21);
    EXPECT_EQ(job.service.statistics().verdicts, 21U);
    EXPECT_EQ(job.saves(Level::memory), 21U);
    job.service.close();
  }
}

TEST_F(Seams, WhatThisLaunchAbandonsIsBoundedAndWhatOthersLeftStays) {
  Options options = on_disk(never);
  options.disk.keep = 2;
  options.disk.subfiles = 1;
  for (const std::int64_t step : {1, 2}) {
    SimulatedJob job(options);
    const SnapshotInfo base = job.service.snapshot({.step = step, .level = Level::disk});
    for (int round = 0; round < 5; ++round) {
      job.service.snapshot({.step = step + 10, .level = Level::disk});
      job.service.snapshot({.step = step + 10, .level = Level::disk});
      job.service.rollback(base.id);
    }
    job.service.close();
  }
  EXPECT_EQ(steps_that_are(CheckpointState::current), Steps{2});
  EXPECT_EQ(steps_that_are(CheckpointState::superseded), (Steps{12, 12, 11, 11, 1}));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "disk/superseded"), {}), 10);
}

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
    run.service.resume([&, shift = shift](Checkpoint& checkpoint) {
      checkpoint.restore(run.state, {.only = {"owners"}});
      run.distribute(shift);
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

TEST_F(Seams, TheCallersTrapsHoldInCallbacksAndNowhereElse) {
  constexpr int traps = FE_ALL_EXCEPT;
  std::vector<int> seen;
  const auto look = [&] { return seen.push_back(fegetexcept()), true; };
  Options options = on_both(automatic);
  options.stop.wall_time = Seconds(1e6);
  options.trace.file = folder / "trace.json";
  options.logger = [&](Severity, std::string_view) { look(); };
  Registry state;
  double value = 1;
  state.bind("value", value, {.checks = finite});
  const std::filesystem::path checkpoints = folder / "disk";
  std::feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(traps);
  Service service(MPI_COMM_WORLD, state, options);
  service.add_check("look", look);
  service.conserve("sum", [&](ExactSum& sum) { look(), sum.add(HUGE_VAL == value ? value : 1); });
  service.start();
  for (const double bad : {double{NAN}, HUGE_VAL}) {
    value = bad;
    EXPECT_TRUE(service.finish_step());
    EXPECT_FALSE(service.finish_step());
  }
  EXPECT_FALSE(service.check_replay(look, look));
  service.restart(checkpoints, [&](Checkpoint& checkpoint) { look(), checkpoint.restore(state); });
  EXPECT_FALSE(to_string(service.job_statistics()).empty());
  service.close();
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
  EXPECT_EQ(fedisableexcept(FE_ALL_EXCEPT), traps);
  EXPECT_EQ(seen, std::vector(std::max<std::size_t>(seen.size(), 10), traps));
}

}  // namespace
}  // namespace belay::test
