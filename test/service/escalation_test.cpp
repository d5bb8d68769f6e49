#include <cmath>
#include <set>

#include "belay/fault_injection.hpp"
#include "belay/node_copies.hpp"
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

enum class WayBack { from_a_ring, from_another_level, restart, restart_with_changes };

// A level holds only step 1, and the run goes back to step 0.
class Abandoning : public testing::TestWithParam<std::tuple<Level, WayBack>> {
 protected:
  // Rank 0 is killed at that change to the level's files, or fails there and tries again.
  // Returns whether there were so many changes.
  bool strike_at(int change, bool kills) {
    const TempDir folder("/dev/shm");
    const Level source =
        level == Level::disk && way == WayBack::from_another_level ? Level::node : Level::disk;
    const auto files = std::make_shared<FaultyFileSystem>(folder.path());
    Service service =
        detail::Engine::make_service(MPI_COMM_WORLD, state, options(folder, source), {files});
    clock = 0;
    const std::uint64_t id = service.snapshot({.level = source}).id;
    service.wait();
    if (rank() == 0 && source == Level::disk)
      fs::copy(folder / "disk/step-00000000.belay", folder / "first");
    service.snapshot({.step = ++clock, .level = level});
    service.wait();

    files->before = [&](std::string_view operation, const fs::path& path) {
      const std::set<std::string_view> changes{"write",  "reserve", "make_folder",
                                               "rename", "remove",  "sync_folder"};
      const bool counts = rank() == 0 && changes.contains(operation) &&
                          path.native().starts_with((folder / to_string(level)).native());
      if (counts && change-- == 0) kills ? files->kill_at(-1) : files->fail_at(-1);
    };
    const auto go_back = [&] {
      if (way < WayBack::restart) return void(service.rollback(id));
      RestoreOptions changes;
      if (way == WayBack::restart_with_changes) changes.except = {"spare"};
      service.restart(folder / "first", changes);
    };
    if (detail::attempt(go_back) && !kills) go_back();
    std::ignore = detail::attempt([&] { service.suspend(); });
    const bool struck = detail::Comm(MPI_COMM_WORLD).any(files->struck());

    Service next(MPI_COMM_WORLD, state, options(folder, level));
    clock = -1;
    EXPECT_TRUE(next.try_resume());
    EXPECT_EQ(clock, next.step());
    EXPECT_TRUE(clock == 0 || (struck && kills));
    next.close();
    EXPECT_TRUE(level == Level::node || clock == 1 ||
                fs::exists(folder / "disk/superseded/step-00000001.belay"));
    return struck;
  }

  [[nodiscard]] Options options(const TempDir& folder, Level other) const {
    Options settings{.memory = {.every = way == WayBack::from_a_ring ? Interval(1) : never},
                     .logger = [](Severity, std::string_view) {}};
    if (level == Level::node || other == Level::node)
      settings.node = {.directory = folder / "node", .run_name = "swept"};
    if (level == Level::disk || other == Level::disk)
      settings.disk = {.directory = folder / "disk", .keep = 1};
    return settings;
  }

  Level level = std::get<Level>(GetParam());
  WayBack way = std::get<WayBack>(GetParam());
  std::int64_t clock = 0;
  Registry state;
};
INSTANTIATE_TEST_SUITE_P(
    , Abandoning,
    testing::Combine(testing::Values(Level::node, Level::disk),
                     testing::Values(WayBack::from_a_ring, WayBack::from_another_level,
                                     WayBack::restart, WayBack::restart_with_changes)));

TEST_P(Abandoning, AKillOrAFailureAtAnyPointLeavesACopyOnThatLevel) {
  state.bind("clock", clock);
  state.allocate<int>("spare", 1);
  for (const bool kills : {true, false}) {
    int change = 0;
    // More ranks take longer, and add only that the others must hear of it.
    for (bool struck = true; struck; change += ranks() == 1 ? 1 : 5) {
      SCOPED_TRACE(fmt::format("{} at change {}", kills ? "killed" : "failing", change));
      struck = strike_at(change, kills);
    }
    EXPECT_GT(change, 5);
  }
}

TEST(FullDisk, StopsNoWayBackAndLosesNoAbandonedCheckpoint) {
  const TempDir folder;
  const auto files = std::make_shared<FaultyFileSystem>();
  Registry state;
  state.allocate<int>("a", 1);
  std::string warnings;
  const Options settings{.disk = {.directory = folder.path(), .keep = 1},
                         .logger = [&](Severity, std::string_view text) { warnings += text; }};
  Service service = detail::Engine::make_service(MPI_COMM_WORLD, state, settings, {files});
  const auto save_and_fill_up = [&](std::int64_t step) {
    files->before = {};
    service.snapshot({.step = step, .level = Level::disk});
    service.wait();
    files->before = [](std::string_view operation, const fs::path&) {
      if (operation == "reserve") detail::fail(ErrorCode::no_space, "it is full");
    };
  };
  save_and_fill_up(0);
  if (rank() == 0) fs::copy(folder / "step-00000000.belay", folder / "first");
  save_and_fill_up(1);
  EXPECT_TRUE(all_throw(ErrorCode::no_space, "step 0", [&] { service.restart(folder / "first"); }));
  EXPECT_EQ(service.step(), 0);

  const SnapshotInfo second = service.snapshot({.step = 2});
  save_and_fill_up(3);
  EXPECT_EQ(service.rollback(second.id).step, 2);
  EXPECT_TRUE(all_throw(ErrorCode::no_space, "step 2", [&] { service.close(); }));

  Service next(MPI_COMM_WORLD, state, settings);
  EXPECT_FALSE(next.try_resume());
  if (rank() == 0) {
    EXPECT_NE(warnings.find("holds abandoned ones"), std::string::npos) << warnings;
  }
  EXPECT_EQ(next.restart(folder / "superseded/step-00000001.belay").step, 1);
  EXPECT_EQ(next.restart(folder / "superseded").step, 3);
  next.close();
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

// Codes also close on their way out after an error.
TEST(Closing, AfterAnErrorLeavesTheNodeCopies) {
  const auto expect_copies_after = [](ErrorCode code, const auto& trouble) {
    SCOPED_TRACE(to_string(code));
    const TempDir folder;
    const Options settings{.node = {.every = 5, .directory = folder / "node"},
                           .disk = {.directory = folder / "disk"},
                           .recovery = {.attempts = code == ErrorCode::gave_up ? 0 : 1}};
    {
      Counter run(settings);
      run.service.start();
      run.run_to(7);
      EXPECT_TRUE(all_throw(code, "", [&] { trouble(run, folder); }));
    }
    EXPECT_EQ(list_node_runs(folder / "node").size(), 1U);
  };
  expect_copies_after(ErrorCode::gave_up, [](Counter& run, const TempDir&) { run.step(false); });
  expect_copies_after(ErrorCode::callback_failed, [](Counter& run, const TempDir&) {
    run.state.bind_stream(
        "note", [](std::ostream&) {}, [](std::istream&) { throw std::runtime_error("no"); });
    run.service.snapshot();
    run.service.rollback();
  });
  expect_copies_after(ErrorCode::size_mismatch, [](Counter& run, const TempDir&) {
    std::array<double, 2> fixed{};
    run.state.bind("fixed", std::span<double>(fixed));
    run.service.snapshot();
    run.state.remove("fixed");
    run.state.bind("fixed", std::span<double>(fixed).first(1));
    run.step(false);
  });
  expect_copies_after(ErrorCode::io_failed, [](Counter& run, const TempDir& folder) {
    if (rank() == 0) fs::remove_all(folder / "disk"), write_file(folder / "disk", "in the way");
    run.service.snapshot({.level = Level::disk});
    run.service.wait();
  });
  expect_copies_after(ErrorCode::check_failed, [](Counter& run, const TempDir& folder) {
    run.service.snapshot({.level = Level::disk});
    run.service.restart(folder / "disk", [&](Checkpoint&) { run.values.write()[0] = NAN; });
  });
}

TEST(Closing, LeavesTheNodeCopiesIfOnlyOneRankIsInvalid) {
  const TempDir folder;
  {
    Counter run({.node = {.every = 5, .directory = folder / "node"},
                 .disk = {.directory = folder / "disk"}});
    run.state.bind_stream(
        "note", [](std::ostream&) {}, [](std::istream&) { throw std::runtime_error("no"); },
        replicated);
    run.service.snapshot({.level = Level::node});
    run.service.snapshot({.level = Level::disk});
    run.service.wait();
    if (is_last_rank()) {
      Checkpoint own(MPI_COMM_SELF, folder / "disk/step-00000000.belay");
      EXPECT_THROW(own.restore(run.state, {.only = {"note"}}), Error);
      own.close();
    }
  }
  EXPECT_EQ(list_node_runs(folder / "node").size(), 1U);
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
  if (rank() == 0) write_file(folder / "backups", "in the way");
  EXPECT_TRUE(all_throw(ErrorCode::io_failed, "step 5 was not saved to the disk level", [&] {
    std::ignore = run.step();
    run.service.wait();
  }));
  if (rank() == 0) fs::remove(folder / "backups");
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
