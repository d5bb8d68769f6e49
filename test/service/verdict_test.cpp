#include <cmath>

#include "belay/fault_injection.hpp"
#include "service/engine.hpp"
#include "support/limited_allocator.hpp"
#include "support/protected_state.hpp"

namespace belay::test {
namespace {

using Steps = std::vector<std::int64_t>;

void take_steps(Service& service, int count) {
  for (int step = 0; step < count; ++step) ASSERT_FALSE(service.finish_step());
}

// The steps that each attempt goes back to, when `failing_step` always fails.
Steps attempts_until_giving_up(Service& service, std::int64_t failing_step) {
  Steps restored;
  EXPECT_TRUE(all_throw(ErrorCode::gave_up, "attempts: the application's check failed", [&] {
    while (service.step() < failing_step) {
      const auto fall = service.finish_step(service.step() + 1 != failing_step || !is_last_rank());
      if (!fall) continue;
      restored.push_back(fall->restored.step);
      EXPECT_EQ(fall->attempt, std::ssize(restored));
    }
  }));
  return restored;
}

TEST(Verdict, NamesTheArrayIndexAndRankOnEveryStep) {
  ProtectedState run({.memory = {.every = 10}});
  const auto depth = run.ramp("state/H", 20'000, 1, {.checks = positive});
  run.service.start();
  for (const int good_steps : {2, 9}) {
    take_steps(run.service, good_steps);
    if (is_last_rank()) depth.write()[12'345] = NAN;
    const Fall fall = run.service.finish_step().value();
    EXPECT_EQ(fall.failed_step, good_steps + 1);
    EXPECT_EQ(fall.attempt, 1);
    EXPECT_EQ(fall.restored.step, 0);
    EXPECT_EQ(fall.fault.array, "state/H");
    EXPECT_EQ(fall.fault.index, 12'345U);
    EXPECT_EQ(fall.fault.rank, ranks() - 1);
    EXPECT_EQ(fall.fault.reason, fmt::format("state/H[12345] is NaN (on rank {})", ranks() - 1));
    EXPECT_EQ(run.service.snapshots().size(), 1U) << "a bad state never enters the ring";
    EXPECT_EQ(values_of(depth), ramp_of(20'000, 1));
  }
  EXPECT_EQ(run.service.statistics().steps_lost, 13U);
}

TEST(Verdict, ChecksStructsThatStraddleBlocks) {
  struct Cell {
    double depth;
    std::int64_t level;
    float speed;
  };
  const auto type = ElementType::compound(
      sizeof(Cell), {field("depth", &Cell::depth), field("speed", &Cell::speed)});
  std::vector<Cell> cells(6000, {1, -1, 1});
  ProtectedState run;
  run.state.bind("cells", type, cells.data(), cells.size(), {.checks = positive});
  run.service.start();
  cells[65536 / sizeof(Cell)].speed = -2;
  EXPECT_EQ(run.service.finish_step().value().fault.reason,
            "cells[2730] has speed = -2, not positive (on rank 0)");
}

TEST(Verdict, RunsTheApplicationsChecks) {
  ProtectedState run;
  CheckResult result;
  run.service.add_check("speed", [&] { return is_last_rank() ? result : CheckResult(); });
  run.service.start();
  result = CheckResult::failed("too fast", "U", 7);
  const Fault fault = run.service.check().value();
  EXPECT_EQ(fault.kind, Fault::Kind::user_check);
  EXPECT_EQ(fault.reason,
            fmt::format("the check 'speed' failed at U[7]: too fast (on rank {})", ranks() - 1));
  EXPECT_TRUE(all_throw(ErrorCode::check_failed, "too fast", [&] { run.service.snapshot(); }));

  result = true;
  run.service.add_check("nested", [&] { return !is_last_rank() || !run.service.check(); });
  EXPECT_TRUE(all_throw(ErrorCode::invalid_call, "in the check 'nested'",
                        [&] { std::ignore = run.service.finish_step(); }));
  EXPECT_EQ(run.service.step(), 0);
}

TEST(Verdict, ConservedSumsAreExactAndFollowTheRollback) {
  ProtectedState run;
  const auto mass = run.ramp("mass", rank() == 0 ? 3 : 1, 0);
  run.service.conserve("mass", [&](ExactSum& sum) { sum.add(mass.read()); }, {.relative = 0});
  run.service.start();
  if (rank() == 0) mass.write()[1] += 0x1p52;
  if (is_last_rank()) mass.write()[0] -= 0x1p52;
  EXPECT_FALSE(run.service.finish_step());

  if (rank() == 0) mass.write()[2] += 1e-15;
  const Fault fault = run.service.finish_step().value().fault;
  EXPECT_EQ(fault.kind, Fault::Kind::conserved_sum);
  EXPECT_NE(fault.reason.find("'mass' has moved from 3 to 3.000000000000001"), std::string::npos)
      << fault.reason;

  const auto before_source = run.service.snapshot();
  if (rank() == 0) mass.write()[2] += 5;
  run.service.rebase("mass");
  take_steps(run.service, 1);
  run.service.rollback(before_source.id);
  take_steps(run.service, 1);
}

TEST(Verdict, ReplicasMustBeAlike) {
  if (ranks() == 1) GTEST_SKIP();
  for (const bool checksums : {true, false}) {
    ProtectedState run({.memory = {.checksums = checksums}});
    int count = 1;
    run.state.bind("count", count);
    run.service.start();
    if (rank() == 1) ++count;
    const Fault fault = run.service.finish_step().value().fault;
    EXPECT_EQ(fault.reason, "count is replicated, but is not as on rank 0 (on rank 1)");
    EXPECT_EQ(count, 1);
  }
}

TEST(Verdict, ABadInitialStateIsAnError) {
  ProtectedState run;
  const auto depth = run.ramp("H", 3, 0, {.checks = positive});
  EXPECT_TRUE(all_throw(ErrorCode::invalid_call, "call start",
                        [&] { std::ignore = run.service.finish_step(); }));
  EXPECT_TRUE(
      all_throw(ErrorCode::check_failed, "H[0] is 0, not positive", [&] { run.service.start(); }));
  depth.write()[0] = 1;
  EXPECT_FALSE(run.service.resume());
  EXPECT_EQ(run.service.snapshots().size(), 1U);
}

TEST(Falls, GoToOlderSnapshotsAndThenGiveUp) {
  ProtectedState run({.memory = {.every = 10, .depth = 3}});
  run.service.start();
  EXPECT_EQ(attempts_until_giving_up(run.service, 55),
            (Steps{50, 50, 50, 40, 40, 40, 30, 30, 30, 30, 30, 30}));
  EXPECT_EQ(run.service.step(), 54);
}

TEST(Falls, SnapshotsOfTheReplayDoNotPushOutOlderOnes) {
  ProtectedState run(
      {.memory = {.depth = 4}, .recovery = {.attempts_per_snapshot = 1, .attempts = 5}});
  run.service.start();
  EXPECT_EQ(attempts_until_giving_up(run.service, 20), (Steps{19, 18, 17, 16, 16}));
}

TEST(Falls, SkippingADamagedSnapshotIsNoAttempt) {
  ProtectedState run;
  run.ramp("a", 10, 0);
  run.service.start();
  take_steps(run.service, 5);
  if (is_last_rank()) damage_newest_snapshot(run.service);
  const Fall fall = run.service.finish_step(false).value();
  EXPECT_EQ(fall.restored.step, 4);
  EXPECT_EQ(fall.attempt, 1);
}

TEST(Falls, AreCountedAgainstSimulatedTime) {
  ProtectedState run({.memory = {.every = 100}});
  double time = 0;
  double dt = 1;
  run.state.bind("time", time);
  run.state.bind("dt", dt, kept);
  run.service.track_time("time");
  run.service.start();
  const auto fall_at = [&](double bad_time) {
    while (true) {
      time += dt;
      if (const auto fall = run.service.finish_step(time < bad_time)) return *fall;
    }
  };
  EXPECT_EQ(fall_at(10).attempt, 1);
  dt = 0.25;
  const Fall later_step = fall_at(8);
  EXPECT_EQ(later_step.failed_step, 32);
  EXPECT_EQ(later_step.attempt, 2);
  EXPECT_EQ(later_step.restored.time, 0);
  EXPECT_EQ(fall_at(10.25).attempt, 1);

  time = HUGE_VAL;
  EXPECT_EQ(run.service.finish_step().value().fault.array, "time");
  EXPECT_EQ(fall_at(11).attempt, 1) << "an infinite time is no point to be passed";
}

TEST(Falls, AWildTimeInTheFailedStepDoesNotFreezeTheRing) {
  for (const int good_steps : {0, 5}) {
    ProtectedState run;
    double time = 0;
    run.state.bind("time", time);
    run.service.track_time("time");
    run.service.start();
    const auto step = [&](double dt) {
      time += dt;
      return run.service.finish_step(dt == 1);
    };
    while (run.service.step() < good_steps) ASSERT_FALSE(step(1));
    ASSERT_TRUE(step(1e300));
    while (run.service.step() < 100) ASSERT_FALSE(step(1));
    const Fall later = step(2).value();
    EXPECT_EQ(later.attempt, 1);
    EXPECT_EQ(later.restored.step, 100);
  }
}

TEST(Falls, ATimeThatJumpsBackInTheFailedStepStillEndsInGivingUp) {
  ProtectedState run({.memory = {.every = 10}});
  double time = 0;
  run.state.bind("time", time);
  run.service.track_time("time");
  run.service.start();
  EXPECT_TRUE(all_throw(ErrorCode::gave_up, "after 12 attempts", [&] {
    for (int turn = 0; turn < 100; ++turn) {
      time = time < 4 ? time + 1 : -1;
      std::ignore = run.service.finish_step(time > 0);
    }
  }));
}

TEST(Falls, WithNothingToGoBackToLeaveTheState) {
  ProtectedState run({.memory = {.every = never}});
  const auto array = run.ramp("a", 1, 0, {.checks = finite});
  EXPECT_TRUE(
      all_throw(ErrorCode::nothing_to_restore, "no snapshot", [&] { run.service.rollback(); }));
  run.service.start();
  array.write()[0] = HUGE_VAL;
  EXPECT_TRUE(all_throw(ErrorCode::nothing_to_restore,
                        "step 1 failed, and there is no snapshot to go back to: a[0] is infinite",
                        [&] { std::ignore = run.service.finish_step(); }));
  EXPECT_EQ(array.read()[0], HUGE_VAL);
}

TEST(Intervals, InSecondsFollowTheFastestClock) {
  double clock = 0;
  Registry state;
  Service service = detail::Engine::make_service(
      MPI_COMM_WORLD, state, {.memory = {.every = std::chrono::minutes(1), .depth = 3}},
      {.seconds = [&] { return clock; }});
  service.start();
  for (int step = 1; step <= 7; ++step) {
    clock += is_last_rank() ? 25 : 1;
    ASSERT_FALSE(service.finish_step());
  }
  Steps saved;
  for (const auto& snapshot : service.snapshots()) saved.push_back(snapshot.step);
  EXPECT_EQ(saved, (Steps{6, 3, 0}));
  service.close();
}

TEST(Errors, AFailedAllocationOnAnyRankLosesNothing) {
  for (int failing_rank = 0; failing_rank < ranks(); ++failing_rank) {
    for (std::uint64_t allowed = 0; allowed < 3; ++allowed) {
      const auto allocator = std::make_shared<LimitedAllocator>();
      ProtectedState run({.memory = {.depth = 1}}, {.allocator = allocator});
      for (const char* name : {"a", "b", "c"}) run.ramp(name, 500, 0);
      const auto saved = run.service.snapshot();
      run.state.get<double>("a").write()[0] = 7;
      const auto fails = [&](const std::function<void()>& work) {
        run.state.trim();
        if (rank() == failing_rank) allocator->allocations_left = allowed;
        return all_throw(ErrorCode::out_of_memory, fmt::format("(on rank {})", failing_rank), work);
      };
      EXPECT_TRUE(fails([&] { run.service.snapshot(); }));
      EXPECT_TRUE(fails([&] { run.service.rollback(); }));
      EXPECT_EQ(run.state.get<double>("a").read()[0], 7);
      allocator->allocations_left = UINT64_MAX;
      EXPECT_EQ(run.service.rollback(), saved);
      EXPECT_EQ(values_of(run.state.get<double>("a")), ramp_of(500, 0));
    }
  }
}

TEST(Errors, ALayoutMustBeWhole) {
  ProtectedState run;
  run.ramp("a", 4, 0, {.layout = "cells", .granule = 2});
  const auto other = run.ramp("b", is_last_rank() ? 6 : 4, 0, {.layout = "cells"});
  EXPECT_TRUE(all_throw(ErrorCode::size_mismatch, "6 rows, but 'a' of the same layout",
                        [&] { run.service.start(); }));
  run.state.resize_all({}, 3);
  EXPECT_TRUE(all_throw(ErrorCode::size_mismatch, "granule", [&] { run.service.start(); }));
}

TEST(Errors, BadOptionsAreRefusedOnAllRanks) {
  Registry state;
  const auto open = [&](const Options& options) {
    return [&state, options] { const Service service(MPI_COMM_WORLD, state, options); };
  };
  EXPECT_TRUE(
      all_throw(ErrorCode::invalid_argument, "memory.depth", open({.memory = {.depth = 0}})));
  EXPECT_TRUE(
      all_throw(ErrorCode::invalid_argument, "memory.every", open({.memory = {.every = -1}})));
  EXPECT_TRUE(
      all_throw(ErrorCode::invalid_argument, "disk.directory", open({.disk = {.every = 5}})));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "null",
                     [&] { const Service service(MPI_COMM_NULL, state); }));
  if (ranks() == 1) return;
  EXPECT_TRUE(all_throw(ErrorCode::ranks_disagree, "memory.depth is '1' on rank 0",
                        open({.memory = {.depth = rank() + 1}})));
}

TEST(Errors, RanksThatDisagreeDoNotHang) {
  if (ranks() == 1) GTEST_SKIP();
  ProtectedState run;
  Service& service = run.service;
  service.start();
  const auto disagree = [](std::string_view words, const std::function<void()>& work) {
    return all_throw(ErrorCode::ranks_disagree, words, work);
  };
  const auto finish_step = [&] { std::ignore = service.finish_step(); };
  EXPECT_TRUE(disagree("in finish_step and others in rollback",
                       [&] { rank() == 1 ? void(service.rollback()) : finish_step(); }));
  EXPECT_TRUE(disagree("at step 5 and others at step 6",
                       [&] { service.snapshot({.step = rank() == 1 ? 5 : 6}); }));

  if (rank() == 1) run.ramp("extra", 1, 0);
  EXPECT_TRUE(disagree("array 'extra': rank 0 lacks", finish_step));
  if (rank() != 1) run.state.allocate<float>("extra", 1);
  EXPECT_TRUE(disagree("as partitioned float32, but this rank has 'extra' as partitioned float64",
                       finish_step));
  run.state.remove("extra");
  take_steps(service, 1);
  if (rank() == 0) service.conserve("energy", [](ExactSum&) {});
  EXPECT_TRUE(disagree("rank 0 has the sum 'energy'", finish_step));

  EXPECT_TRUE(disagree("others in close", [&] { rank() == 1 ? service.close() : finish_step(); }));
  EXPECT_TRUE(throws(ErrorCode::invalid_call, "closed", finish_step));
}

TEST(Errors, AServiceMayOutliveItsRegistry) {
  auto state = std::make_unique<Registry>();
  Service service(MPI_COMM_WORLD, *state);
  service.start();
  state.reset();
  EXPECT_TRUE(all_throw(ErrorCode::invalid_call, "destroyed", [&] { service.rollback(); }));
  service.close();
}

}  // namespace
}  // namespace belay::test
