#include <cmath>
#include <csignal>
#include <cstdio>
#include <random>

#include "service/simulated_job.hpp"
#include "support/leaks.hpp"

namespace belay::test {
namespace {

using namespace std::chrono_literals;

struct Weather {
  double save_seconds;  // A step takes one second.
  double seconds_between_failures;
};

/// The moments of a Poisson process, the same for every interval that is tried.
class Failures {
 public:
  explicit Failures(double mean) : mean_(mean), next_(draw()) {}

  bool strike_by(double time) {
    if (time < next_) return false;
    while (next_ <= time) next_ += draw();
    return true;
  }

 private:
  double draw() {
    return -mean_ * std::log1p(-0x1p-64 * static_cast<double>(random_() & ~0x7ffULL));
  }

  std::mt19937_64 random_{2024};
  double mean_;
  double next_;
};

double waste_of_ring(Interval every, Weather weather, std::int64_t steps, Seconds stated = {}) {
  SimulatedJob job({.memory = {.every = every},
                    .recovery = {.attempts_per_snapshot = 1000, .attempts = 1000},
                    .tuning = {.time_between_falls = stated}});
  Failures falls(weather.seconds_between_failures);
  job.service.start();
  while (job.steps < steps) {
    // Like the model, a step that falls does not get as far as its save.
    const bool falls_now = falls.strike_by(job.clock + 1);
    job.save_seconds = falls_now ? 0 : weather.save_seconds;
    std::ignore = job.step(!falls_now);
  }
  job.service.close();
  return job.clock - static_cast<double>(steps);
}

// What a fixed interval wastes, in arithmetic, which makes a sweep cheap. Each test checks it
// against the service.
double waste_of_model(std::int64_t every, Weather weather, std::int64_t steps) {
  Failures failures(weather.seconds_between_failures);
  double time = 0;
  for (std::int64_t step = 0; step < steps;) {
    if (failures.strike_by(++time)) {
      step -= step % every;
    } else if (++step % every == 0) {
      time += weather.save_seconds;
    }
  }
  return time - static_cast<double>(steps);
}

double least_waste(Weather weather, std::int64_t steps) {
  const double young = std::sqrt(2 * weather.save_seconds * weather.seconds_between_failures);
  double least = HUGE_VAL;
  for (std::int64_t every = 1; every < 3 * young; every += 1 + (every / 8)) {
    least = std::min(least, waste_of_model(every, weather, steps));
  }
  return least;
}

TEST(Automatic, WastesLittleMoreThanTheBestFixedIntervalAgainstFalls) {
  if (ranks() > 1) GTEST_SKIP() << "one rank shows it";
  ASSERT_NEAR(waste_of_ring(7, {1, 40}, 300), waste_of_model(7, {1, 40}, 300), 1e-6);
  for (const Weather weather : {Weather{0.02, 30}, {0.5, 60}, {0.1, 150}, {3, 200}}) {
    const auto steps = static_cast<std::int64_t>(300 * weather.seconds_between_failures);
    const double best = least_waste(weather, steps);
    for (const Seconds stated : {Seconds(0), Seconds(weather.seconds_between_failures)}) {
      const double ratio = waste_of_ring(automatic, weather, steps, stated) / best;
      std::printf("cost %g, mean %g, stated %g: %.3f\n", weather.save_seconds,
                  weather.seconds_between_failures, stated.count(), ratio);
      EXPECT_LE(ratio, 1.1);
    }
  }
}

constexpr double seconds_per_step = 60;

// Each failure ends a launch without close(), and the next resumes from the folder.
double waste_of_launches(Interval every, Weather weather, std::int64_t steps) {
  const TempDir folder("/dev/shm");
  const LeaksAllowed only_close_frees_the_communicator;
  Failures interruptions(weather.seconds_between_failures);
  for (double before = 0;;) {
    SimulatedJob job({.memory = {.every = never},
                      .disk = {.every = every, .directory = folder.path(), .background = false},
                      .tuning = {.time_between_falls = 1e9s}});
    job.step_seconds = seconds_per_step;
    job.service.resume();
    job.save_seconds = weather.save_seconds * seconds_per_step;
    const auto elapsed = [&] { return before + (job.clock / seconds_per_step); };
    while (job.steps < steps && !interruptions.strike_by(elapsed() + 1)) std::ignore = job.step();
    if (job.steps == steps) {
      job.service.close();
      return elapsed() - static_cast<double>(steps);
    }
    before = elapsed() + 1;
  }
}

TEST(Automatic, LearnsTheRateOfInterruptionsAcrossLaunches) {
  if (ranks() > 1) GTEST_SKIP() << "one rank shows it";
  ASSERT_NEAR(waste_of_launches(7, {1, 40}, 300), waste_of_model(7, {1, 40}, 300), 1e-6);
  for (const Weather weather : {Weather{1, 100}, {0.5, 200}}) {
    const auto steps = static_cast<std::int64_t>(150 * weather.seconds_between_failures);
    const double best = least_waste(weather, steps);
    const double ratio = waste_of_launches(automatic, weather, steps) / best;
    std::printf("cost %g, mean %g: %.3f\n", weather.save_seconds, weather.seconds_between_failures,
                ratio);
    EXPECT_LE(ratio, 1.1);
  }
}

TEST(Automatic, FollowsTheSlowestRankOnAll) {
  SimulatedJob job({.memory = {.every = automatic}, .tuning = {.time_between_falls = 5000s}});
  job.save_seconds = is_last_rank() ? 1 : 0.01;
  EXPECT_EQ(job.service.interval(Level::memory), automatic);
  job.service.start();
  job.take_steps(300);
  EXPECT_EQ(job.service.interval(Level::memory), Interval(99));  // Young's 100, less the cost.
  EXPECT_EQ(job.service.last_saved(Level::memory)->step, 297);

  job.step_seconds = 10;
  job.take_steps(80);
  EXPECT_EQ(job.service.interval(Level::memory), Interval(10));
  job.service.close();
}

TEST(Automatic, LevelsShareTheCapOnOverhead) {
  const TempDir folder;
  SimulatedJob job(
      {.memory = {.every = automatic},
       .disk = {.every = automatic, .directory = folder.path(), .background = false},
       .tuning = {
           .max_overhead = 0.02, .time_between_falls = 20s, .time_between_interruptions = 200s}});
  job.save_seconds = 1;
  job.service.start();
  const double began = job.clock;
  job.take_steps(1500);
  EXPECT_LE(job.clock - began - 1500, 0.02 * 1500);
  EXPECT_GE(job.clock - began - 1500, 0.012 * 1500);
  EXPECT_GT(job.service.interval(Level::disk).steps(),
            3 * job.service.interval(Level::memory).steps());
  job.service.close();
}

TEST(Automatic, ARollbackDoesNotPutOffTheNextSave) {
  const TempDir folder;
  SimulatedJob job({.memory = {.depth = 40},
                    .disk = {.every = automatic, .directory = folder.path(), .background = false},
                    .tuning = {.time_between_interruptions = 210s}});
  job.save_seconds = 1;
  job.service.start();
  job.take_steps(25);
  ASSERT_EQ(job.service.last_saved(Level::disk)->step, 20);
  job.service.rollback(job.service.snapshots().at(10).id);
  job.take_steps(5);
  EXPECT_EQ(job.service.last_saved(Level::disk)->step, 20);
  job.service.close();
}

TEST(Automatic, OnlyLaunchesThatDidNotCloseWereInterrupted) {
  const LeaksAllowed only_close_frees_the_communicator;
  const TempDir folder;
  const auto launch = [&](bool closes) {
    SimulatedJob job({.disk = {.every = automatic, .directory = folder.path()}});
    job.service.resume();
    job.service.wait();
    if (closes) job.service.suspend();
    MPI_Barrier(MPI_COMM_WORLD);
    return job.said_once("earlier launches are ignored");
  };
  for (const bool closes : {true, false, true, false, true}) launch(closes);
  EXPECT_NE(read_file(folder / "launches.txt").find("interruptions 2\n"), std::string::npos);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank() == 0) write_file(folder / "launches.txt", "seconds -5\n");
  EXPECT_TRUE(launch(true));
}

TEST(NamedOptions, CoverTuningStopsAndTraces) {
  Options options;
  for (const auto& [key, value] : {std::pair{"node.every", "Auto"},
                                   {"tuning.max_overhead", "2.5 %"},
                                   {"tuning.time_between_interruptions", "2 days"},
                                   {"stop.signals", "SIGTERM, usr1"},
                                   {"stop.wall_time", "90"},
                                   {"trace.file", "t.json"}}) {
    set_option(options, key, value);
  }
  EXPECT_EQ(options.node.every, automatic);
  EXPECT_EQ(options.tuning.max_overhead, 0.025);
  EXPECT_EQ(options.tuning.time_between_interruptions, 48h);
  EXPECT_EQ(options.stop.signals, (std::vector{SIGTERM, SIGUSR1}));
  EXPECT_EQ(options.stop.wall_time, 90s);
  const TempDir folder;
  if (rank() == 0) write_file(folder / "a.ini", to_string(options));
  EXPECT_EQ(to_string(configure(MPI_COMM_WORLD, {}, folder / "a.ini")), to_string(options));

  for (const auto& bad : {std::pair{"tuning.max_overhead", "5"},
                          {"tuning.max_overhead", "0%"},
                          {"stop.signals", "KILL"},
                          {"stop.wall_time", "1:30"},
                          {"stop.wall_time", "1.000"},
                          {"stop.margin", "-1 s"},
                          {"stop.margin", "1e308 days"}}) {
    EXPECT_TRUE(throws(ErrorCode::invalid_argument, bad.second,
                       [&] { set_option(options, bad.first, bad.second); }));
  }
}

}  // namespace
}  // namespace belay::test
