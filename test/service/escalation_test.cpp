#include <cmath>

#include "belay/fault_injection.hpp"
#include "disk/faulty_file_system.hpp"
#include "service/engine.hpp"
#include "support/disk_fixture.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;

class Escalation : public OnDisk {};
INSTANTIATE_TEST_SUITE_P(, Escalation, both_formats);

// Its one array holds step + 0.123, and grows with every step.
struct Counter : ProtectedState {
  explicit Counter(const Options& options) : ProtectedState(options) {}

  std::optional<Fall> step(bool good = true) {
    const std::int64_t next = service.step() + 1;
    std::ranges::fill(values.overwrite(next + rank()),
                      good ? static_cast<double>(next) + 0.123 : NAN);
    return service.finish_step();
  }
  void run_to(std::int64_t last) {
    while (service.step() < last) ASSERT_FALSE(step());
  }
  [[nodiscard]] bool is_at(std::int64_t at) const {
    return service.step() == at &&
           values_of(values) == std::vector(at + rank(), static_cast<double>(at) + 0.123);
  }

  Array<double> values = state.allocate<double>("values", 0, {.checks = finite});
};

TEST_P(Escalation, WithoutARingGoesStraightToDiskAcrossARegrid) {
  Counter run(options(5, never));
  const auto vanishes = run.ramp("vanishes", 3, 1);
  const auto remedy = run.ramp("remedy", 1, 1, kept);
  const auto hints = run.ramp("hints", 2, 1, zeroed);
  run.service.start();
  run.run_to(7);
  run.state.remove(vanishes);
  const auto appears = run.ramp("appears", 3, 1);
  remedy.write()[0] = 0.5;
  EXPECT_EQ(run.step(false).value().restored.level, Level::disk);
  EXPECT_TRUE(run.is_at(5));
  EXPECT_EQ(values_of(vanishes), ramp_of(3, 1));
  EXPECT_FALSE(appears.exists());
  EXPECT_EQ(remedy.read()[0], 0.5);
  EXPECT_EQ(values_of(hints), std::vector(2, 0.0));
  EXPECT_TRUE(run.service.snapshots().empty());
}

TEST_P(Escalation, ADamagedRingGoesToTheNewestSoundCheckpoint) {
  Options settings = options(5);
  settings.memory.depth = 1;
  Counter run(settings);
  run.service.start();
  run.run_to(12);
  run.service.wait();
  damage(file(10), 10.123);
  if (is_last_rank()) damage_newest_snapshot(run.service);
  const Fall fall = run.step(false).value();
  EXPECT_EQ(fall.restored.level, Level::disk);
  EXPECT_EQ(fall.attempt, 1);
  EXPECT_TRUE(run.is_at(5));
  EXPECT_FALSE(fs::exists(file(10)));
  EXPECT_EQ(run.step(false).value().restored.level, Level::memory) << "it is read only once";
}

TEST_P(Escalation, WhatARollbackAbandonsIsNeverResumed) {
  {
    Options settings = options(5);
    settings.memory.depth = 4;
    Counter run(settings);
    run.service.start();
    run.run_to(10);
    run.service.rollback(run.service.snapshots().at(2).id);
    EXPECT_FALSE(fs::exists(file(10))) << "though its write was still in flight";
    EXPECT_EQ(run.service.last_saved(Level::disk).value().step, 5);
  }
  Counter run(options(5));
  run.service.resume();
  EXPECT_TRUE(run.is_at(5));
}

TEST_P(Escalation, ARollbackPastEveryCheckpointLeavesOneToResumeFrom) {
  Options settings = options(5);
  settings.memory.depth = 4;
  settings.disk.keep = 1;
  Counter run(settings);
  run.service.start();
  run.run_to(10);
  run.service.rollback(run.service.snapshots().back().id);
  EXPECT_FALSE(fs::exists(file(10)));
  EXPECT_TRUE(fs::exists(file(10, "superseded/")));
  EXPECT_TRUE(fs::exists(file(7)));
}

TEST(Abandoning, AKillAtAnyPointLeavesACopyToResumeFrom) {
  for (const Level level : {Level::node, Level::disk}) {
    bool struck = true;
    for (int operation = 0; struck; ++operation) {
      const TempDir folder;
      const TempDir scratch;
      Options settings{.memory = {.depth = 4}, .logger = [](Severity, std::string_view) {}};
      if (level == Level::node) settings.node = {.every = 2, .directory = folder.path()};
      if (level == Level::disk) settings.disk = {.every = 2, .directory = folder.path(), .keep = 1};
      Registry state;
      std::int64_t clock = 0;
      state.bind("clock", clock);
      {
        const auto files = std::make_shared<FaultyFileSystem>(scratch.path());
        Service service = detail::Engine::make_service(MPI_COMM_WORLD, state, settings, {files});
        service.start();
        while (++clock <= 4) ASSERT_FALSE(service.finish_step());
        service.wait();
        if (rank() == 0) files->kill_at(operation);
        std::ignore = detail::attempt([&] { service.rollback(service.snapshots().back().id); });
        struck = detail::Comm(MPI_COMM_WORLD).any(files->struck());
        std::ignore = detail::attempt([&] { service.suspend(); });
      }
      Service service(MPI_COMM_WORLD, state, settings);
      ASSERT_TRUE(service.resume()) << to_string(level) << ", operation " << operation;
      EXPECT_EQ(clock, service.step());
      EXPECT_TRUE(clock == 1 || (struck && clock > 1))
          << to_string(level) << ", operation " << operation;
      service.close();
    }
  }
}

TEST_P(Escalation, ARollbackWhoseCallbackThrowsLeavesOneToResumeFrom) {
  Options settings = options(5);
  settings.memory.depth = 4;
  settings.disk.keep = 1;
  {
    Counter run(settings);
    run.state.bind_stream(
        "note", [](std::ostream&) {}, [](std::istream&) { throw std::runtime_error("no"); });
    run.service.start();
    run.run_to(10);
    EXPECT_TRUE(all_throw(ErrorCode::callback_failed, "note",
                          [&] { run.service.rollback(run.service.snapshots().back().id); }));
  }
  Counter run(settings);
  run.service.resume({.extra = RestoreOptions::Extra::skip});
  EXPECT_TRUE(run.is_at(7));
}

TEST_P(Escalation, GivingUpLeavesTheLastGoodStateAndTheFailedOne) {
  {
    Options settings = options(5);
    settings.recovery = {.attempts_per_snapshot = 1, .attempts = 5};
    Counter run(settings);
    run.service.start();
    std::string history;
    EXPECT_TRUE(all_throw(ErrorCode::gave_up, "the failed one are in", [&] {
      while (run.service.step() < 14) {
        if (const auto fall = run.step(run.service.step() != 13)) {
          history += fmt::format("{} {}, ", to_string(fall->restored.level), fall->restored.step);
        }
      }
    }));
    EXPECT_EQ(history, "memory 13, memory 12, disk 10, disk 5, disk 0, ");
  }
  Counter run(options(5));
  Checkpoint failed(MPI_COMM_WORLD, file(14, "failed-"));
  EXPECT_TRUE(failed.contents().failed);
  failed.restore(run.state);
  failed.close();
  EXPECT_TRUE(std::isnan(run.values.read()[0]));
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "post-mortem",
                        [&] { run.service.restart(file(14, "failed-")); }));
  run.service.resume();
  EXPECT_TRUE(run.is_at(13));
}

TEST(GivingUp, AndThenClosingLeavesTheNodeCopies) {
  const TempDir folder;
  const Options settings{.node = {.every = 5, .directory = folder.path()},
                         .recovery = {.attempts = 0}};
  {
    Counter run(settings);
    run.service.start();
    run.run_to(7);
    EXPECT_TRUE(all_throw(ErrorCode::gave_up, "step 8", [&] { run.step(false); }));
  }
  Counter run(settings);
  EXPECT_EQ(run.service.resume().value().level, Level::node);
  EXPECT_TRUE(run.is_at(5));
}

TEST_P(Escalation, ReachesCheckpointsOfAnEarlierLaunch) {
  {
    Counter run(options(5));
    run.service.start();
    run.run_to(10);
  }
  Options settings = options(5);
  settings.recovery.attempts_per_snapshot = 1;
  Counter run(settings);
  run.service.resume();
  EXPECT_EQ(run.step(false).value().restored.level, Level::memory);
  EXPECT_EQ(run.step(false).value().restored.level, Level::disk);
  EXPECT_TRUE(run.is_at(5));
}

TEST_P(Escalation, ArraysMayBeOverwrittenTheMomentASaveReturns) {
  for (const Flags how : {Flags{}, by_reference}) {
    ProtectedState run(options(never, never));
    const auto array = run.ramp("a", 1'000'000, rank(), how);
    run.service.snapshot({.level = Level::disk});
    std::ranges::fill(array.write(), -1);
    run.service.rollback();
    EXPECT_TRUE(values_of(array) == ramp_of(1'000'000, rank()));
  }
}

TEST_P(Escalation, AFailedSaveSurfacesOnAllRanksAndTheRunGoesOn) {
  Options settings = options(5);
  settings.disk.directory = folder / "backups";
  Counter run(settings);
  run.service.start();
  run.run_to(4);
  run.service.wait();
  const auto move = [&](const char* from, const char* to) {
    if (rank() == 0) fs::rename(folder / from, folder / to);
    MPI_Barrier(MPI_COMM_WORLD);
  };
  move("backups", "away");
  EXPECT_TRUE(all_throw(ErrorCode::io_failed, "step 5 was not saved to the disk level", [&] {
    std::ignore = run.step();
    run.service.wait();
  }));
  move("away", "backups");
  EXPECT_TRUE(run.is_at(5));
  EXPECT_EQ(run.service.last_saved(Level::disk).value().step, 0);
  run.run_to(10);
  run.service.wait();
  EXPECT_TRUE(fs::exists(file(0, "backups/")) && fs::exists(file(10, "backups/")));
}

TEST_P(Escalation, TwoDeathsWhileRestoringAreReportedAndCanBeSkipped) {
  {
    Counter run(options(5));
    run.service.start();
    run.run_to(10);
  }
  for (const bool skips : {false, true}) {
    if (rank() == 0) write_file(file(10).string() + ".restoring", "xx");
    Options settings = options(5);
    settings.disk.skip_after_crashes = skips;
    Counter run(settings);
    run.service.resume();
    EXPECT_TRUE(run.has_warned("2 launches died while restoring"));
    EXPECT_TRUE(run.is_at(skips ? 5 : 10));
  }
}

}  // namespace
}  // namespace belay::test
