#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <ctime>

#include "service/simulated_job.hpp"
#include "support/leaks.hpp"

namespace belay::test {
namespace {

using namespace std::chrono_literals;

class Stops : public testing::Test {
 protected:
  [[nodiscard]] Options options(StopOptions stop, Interval every = never) const {
    return {.disk = {.every = every, .directory = folder / "disk"}, .stop = std::move(stop)};
  }
  /// As options(), with saves that a test can time.
  [[nodiscard]] Options in_foreground(StopOptions stop, Interval every = never) const {
    Options result = options(std::move(stop), every);
    result.disk.background = false;
    return result;
  }
  static void make_writes_take(SimulatedJob& job, double seconds) {
    job.files->before = [&job, seconds](std::string_view operation, const auto& /*path*/) {
      if (operation == "rename") job.clock += seconds;
    };
  }
  static void run_until_stop(SimulatedJob& job) {
    while (!job.service.stop_reason() && job.steps < 5000) ASSERT_FALSE(job.step());
  }
  /// Without waiting or closing, which a stop must not need.
  void expect_durable(const SimulatedJob& job, StopReason reason, std::int64_t step) const {
    EXPECT_EQ(job.service.stop_reason(), reason);
    EXPECT_EQ(job.service.step(), step);
    EXPECT_TRUE(exists(folder / fmt::format("disk/step-{:08}.belay", step)));
  }
  void expect_resumed_at(std::int64_t step) const {
    SimulatedJob next(options({}));
    EXPECT_EQ(next.service.resume().value().step, step);
    EXPECT_EQ(next.steps, step);
    next.service.close();
  }
  static void signal_last_rank() {
    if (is_last_rank()) ::kill(::getpid(), SIGUSR1);  // belay's threads block it.
  }

  TempDir folder;
};

TEST_F(Stops, NeedADiskLevel) {
  for (const StopOptions& stop : std::vector<StopOptions>{
           {.signals = {SIGTERM}}, {.file = "stop"}, {.wall_time = 1h}, {.slurm = true}}) {
    EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "nowhere to save",
                          [&] { SimulatedJob({.stop = stop}); }));
  }
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "stop.signals: '9' is not one of",
                        [&] { SimulatedJob(options({.signals = {SIGKILL}})); }));
}

TEST_F(Stops, ASignalToOneRankStopsAllAndKeepsNodeCopies) {
  Options with_nodes = options({.signals = {SIGTERM, SIGUSR1}});
  with_nodes.node = {.every = 1, .directory = folder / "node"};
  SimulatedJob job(with_nodes);
  job.service.start();
  job.take_steps(3);
  EXPECT_FALSE(job.service.stop_reason());
  signal_last_rank();
  job.take_steps(1);
  expect_durable(job, StopReason::signal, 4);
  EXPECT_TRUE(job.said_once("stopping at step 4, for the signal"));
  job.service.close();

  SimulatedJob next(with_nodes);
  EXPECT_EQ(next.service.resume().value().level, Level::node);
  EXPECT_EQ(next.steps, 4);
  next.service.close();
}

TEST_F(Stops, ASignalInTheMiddleOfASave) {
  SimulatedJob job(options({.signals = {SIGUSR1}}, 3));
  job.service.start();
  job.service.wait();
  job.files->before = [](std::string_view operation, const auto& /*path*/) {
    if (operation == "reserve") signal_last_rank();
  };
  job.take_steps(3);
  job.service.wait();
  job.take_steps(1);
  expect_durable(job, StopReason::signal, 4);
  job.service.close();
  expect_resumed_at(4);
}

TEST_F(Stops, ASignalDuringRetriesSavesTheRestoredState) {
  Options rarely = options({.signals = {SIGUSR1}});
  rarely.memory.every = 2;
  SimulatedJob job(rarely);
  job.service.start();
  job.take_steps(3);
  ASSERT_TRUE(job.step(false));
  signal_last_rank();
  EXPECT_EQ(job.step(false).value().attempt, 2);
  expect_durable(job, StopReason::signal, 2);

  // A code that goes on finds the request standing, and the attempts still counted.
  EXPECT_EQ(job.step(false).value().attempt, 3);
  job.take_steps(1);
  expect_durable(job, StopReason::signal, 3);
  job.service.close();
  expect_resumed_at(3);
}

TEST_F(Stops, ReachCodesWithTheirOwnLoopAndCanBeCleared) {
  SimulatedJob job(options({.signals = {SIGUSR1}}));
  job.service.snapshot({.step = 0});
  signal_last_rank();
  EXPECT_FALSE(job.service.check());
  EXPECT_FALSE(job.service.stop_reason());
  job.service.snapshot({.step = 7});
  expect_durable(job, StopReason::signal, 7);
  job.service.clear_stop();
  job.take_steps(2);
  EXPECT_FALSE(job.service.stop_reason());
  EXPECT_EQ(job.saves(Level::disk), 1);
  job.service.close();
}

TEST_F(Stops, FormerHandlersComeBackWithTheLastService) {
  const LeaksAllowed only_close_frees_the_communicator;
  static volatile std::sig_atomic_t calls = 0;
  const auto former = std::signal(SIGUSR2, [](int) { calls = calls + 1; });
  {
    SimulatedJob first(options({.signals = {SIGUSR2, SIGUSR2}}));
    const SimulatedJob never_closed(
        {.disk = {.directory = folder / "other"}, .stop = {.signals = {SIGUSR2}}});
    first.service.close();
    std::raise(SIGUSR2);
    EXPECT_EQ(calls, 0);
  }
  std::raise(SIGUSR2);
  EXPECT_EQ(calls, 1);

  SimulatedJob later(options({.signals = {SIGUSR2}}));
  later.service.start();
  later.take_steps(1);
  EXPECT_FALSE(later.service.stop_reason());
  later.service.close();
  std::raise(SIGUSR2);
  EXPECT_EQ(calls, 2);
  std::signal(SIGUSR2, former);
}

TEST_F(Stops, AFileIsSeenWithinASecondAndStays) {
  SimulatedJob job(options({.file = folder / "stop"}));
  job.step_seconds = 0.25;
  job.service.start();
  job.take_steps(2);
  if (rank() == 0) write_file(folder / "stop", "");
  run_until_stop(job);
  expect_durable(job, StopReason::file, 5);
  job.service.close();

  SimulatedJob next(options({.file = folder / "stop"}));
  EXPECT_TRUE(next.said_once("exists, so the run will stop"));
  next.service.close();
}

TEST_F(Stops, ASaveThatFailsIsThrownWithTheStop) {
  SimulatedJob job(options({.signals = {SIGUSR1}}));
  job.service.start();
  signal_last_rank();
  if (is_last_rank()) job.files->fail_at(0);
  EXPECT_TRUE(all_throw(ErrorCode::io_failed, "step 1 was not saved", [&] { job.step(); }));
  EXPECT_EQ(job.service.stop_reason(), StopReason::signal);
  EXPECT_FALSE(job.service.last_saved(Level::disk));
  job.service.close();
}

TEST_F(Stops, TheWallTimeIsKeptAndMostlyUsed) {
  struct Case {
    double step, write, age, margin;
    Interval every;
  };
  for (const Case& given : {Case{5, 1, 0, 0, 300},
                            {5, 200, 0, 0, 300},
                            {5, 200, 0, 0, never},
                            {170, 20, 0, 0, never},
                            {5, 20, 1000, 500, 300}}) {
    SimulatedJob job(in_foreground({.wall_time = 1h, .margin = Seconds(given.margin)}, given.every),
                     given.age);
    job.step_seconds = given.step;
    make_writes_take(job, given.write);
    job.service.start();
    run_until_stop(job);
    expect_durable(job, StopReason::wall_time, job.steps);
    job.service.close();
    if (rank() != 0) continue;  // Only its clock has seen the writes.
    remove_all(folder / "disk");
    const double spare = 3600 - given.age - given.margin - job.clock;
    EXPECT_GT(spare, 0);
    EXPECT_LT(spare, 31 + (2 * given.step) + (2.5 * given.write));
  }
}

TEST_F(Stops, AGuessedCostIsMeasuredBeforeItStopsARun) {
  for (const double write : {0.01, 1.5}) {
    SimulatedJob job(in_foreground({.wall_time = 2s}));
    job.state.allocate<double>("large enough to be guessed at 1.8 s", 800'000);
    job.step_seconds = 0.01;
    job.service.start();
    make_writes_take(job, write);
    job.take_steps(1);
    EXPECT_EQ(job.saves(Level::disk), 1);
    EXPECT_EQ(job.service.stop_reason().has_value(), write > 1);
    job.service.close();
    if (rank() == 0) remove_all(folder / "disk");
  }
}

TEST_F(Stops, SlurmGivesTheEndOfTheJob) {
  const auto set = [](const char* name, const std::string& value) {
    if (rank() == 0) setenv(name, value.c_str(), 1);
  };
  set("SLURM_JOB_ID", "17");
  set("SLURM_JOB_END_TIME", "");
  SimulatedJob unlimited(options({.slurm = true}));
  EXPECT_TRUE(unlimited.said_once("has no SLURM_JOB_END_TIME"));
  unlimited.service.close();

  set("SLURM_JOB_END_TIME", "noon");
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "SLURM_JOB_END_TIME is 'noon'",
                        [&] { SimulatedJob(options({.slurm = true})); }));

  for (const Seconds given : {Seconds(0), Seconds(9000), Seconds(600)}) {
    set("SLURM_JOB_END_TIME", std::to_string(std::time(nullptr) + 1000));
    SimulatedJob job(options({.wall_time = given, .slurm = true}));
    job.step_seconds = 10;
    job.service.start();
    run_until_stop(job);
    EXPECT_EQ(job.service.stop_reason(), StopReason::wall_time);
    EXPECT_NEAR(job.clock, given == 600s ? 550 : 950, 40);
    job.service.close();
  }
  unsetenv("SLURM_JOB_ID");
  unsetenv("SLURM_JOB_END_TIME");
}

}  // namespace
}  // namespace belay::test
