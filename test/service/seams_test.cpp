// Where retries, retention, stops and budgets meet.

#include <cfenv>
#include <cmath>
#include <csignal>

#include "belay/configure.hpp"
#include "belay/node_copies.hpp"
#include "service/seams.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;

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

TEST_F(Seams, SavingTheRestoredStepAgainLeavesItTheOneToGoBackTo) {
  for (const bool is_stop : {true, false}) {
    Options options = on_disk(never);
    options.memory.every = never;
    options.disk.keep = 2;
    options.stop.signals = {SIGUSR1};
    SimulatedJob job(options);
    job.service.start();
    const Attributes label{{"label", 7.0}};
    for (int round = 0; round < 2; ++round) {
      job.take_steps(5);
      job.service.snapshot({.level = Level::disk, .attributes = label});
    }
    job.take_steps(4);
    if (is_stop) std::raise(SIGUSR1);
    ASSERT_TRUE(job.step(false));
    if (!is_stop) job.service.snapshot({.level = Level::disk, .attributes = label});
    job.service.clear_stop();
    for (int round = 0; round < 3; ++round) {
      job.take_steps(1);
      job.service.snapshot({.level = Level::disk});
    }
    EXPECT_EQ(job.step(false).value().restored.step, 10);
    job.service.close();
    Checkpoint newest(MPI_COMM_WORLD, folder / "disk");
    EXPECT_EQ(newest.contents().info.step, 10);
    EXPECT_EQ(newest.contents().attributes, label);
    newest.close();
  }
}

TEST_F(Seams, ClosingRightAfterABadVerdictLeavesTheNodeCopies) {
  for (const bool is_own_loop : {false, true}) {
    for (const bool recovers : {false, true}) {
      ProtectedState run({.node = {.every = 1, .directory = folder / "node"}});
      run.service.start();
      const auto is_bad = [&](bool passes) {
        return is_own_loop ? run.service.check(passes).has_value()
                           : run.service.finish_step(passes).has_value();
      };
      EXPECT_TRUE(is_bad(false));
      EXPECT_FALSE(recovers && is_bad(true));
      run.service.close();
      EXPECT_EQ(list_node_runs(folder / "node").size(), recovers ? 0U : 1U);
      MPI_Barrier(MPI_COMM_WORLD);
    }
  }
}

TEST_F(Seams, AJobWhoseNodeFolderWasTakenOverRollsBackAndHarmsNothing) {
  const Options options{.node = {.every = 1, .directory = folder / "node"}};
  for (const bool is_other_live : {true, false}) {
    SimulatedJob displaced(options);
    displaced.service.start();
    const std::uint64_t first = displaced.service.snapshots().front().id;
    displaced.take_steps(1);
    displaced.service.wait();
    if (rank() == 0) fs::remove_all(folder / "node");
    MPI_Barrier(MPI_COMM_WORLD);
    SimulatedJob other(options);
    other.service.start();
    other.take_steps(8);
    is_other_live ? other.service.wait() : other.service.suspend();

    EXPECT_EQ(displaced.service.rollback(first).step, 0);
    EXPECT_TRUE(all_throw(ErrorCode::in_use, "job", [&] {
      displaced.take_steps(1);
      displaced.service.wait();
    }));
    displaced.service.rollback(first);
    displaced.service.close();
    other.service.suspend();
    SimulatedJob next(options);
    EXPECT_EQ(next.service.resume().value_or(SnapshotCopy{}).step, 8);
    next.service.close();
  }
}

TEST_F(Seams, AVanishedFolderIsMadeAgainWhereItsLinkLeads) {
  if (rank() == 0) {
    fs::create_directories(folder / "scratch/run");
    fs::create_directory_symlink("scratch/run", folder / "disk");
  }
  MPI_Barrier(MPI_COMM_WORLD);
  SimulatedJob job(on_disk(1));
  job.service.start();
  job.service.wait();
  if (rank() == 0) fs::remove_all(folder / "scratch");
  job.take_steps(1);
  job.service.close();
  EXPECT_TRUE(exists(folder / "scratch/run/step-00000001.belay"));
}

TEST_F(Seams, AClaimTimeoutOfNoneIsRefused) {
  Options options;
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "disk.claim_timeout", [&] {
    set_option(options, "disk.claim_timeout", "UNLIMITED");
    const ProtectedState run(options);
  }));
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
