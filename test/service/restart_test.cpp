#include <istream>
#include <ostream>

#include "support/disk_fixture.hpp"

namespace belay::test {
namespace {

using Doubles = std::vector<double>;
using Extra = RestoreOptions::Extra;
using Missing = RestoreOptions::Missing;
using Retyped = RestoreOptions::Retyped;

class Restart : public OnDisk {
 protected:
  // Saves what `fill` registers as step 10.
  void save(const std::function<void(ProtectedState&)>& fill) {
    ProtectedState run(options(never));
    fill(run);
    run.service.snapshot({.step = 10, .level = Level::disk, .attributes = {{"box", 2.5}}});
  }
};
INSTANTIATE_TEST_SUITE_P(, Restart, both_formats);

// Whether the ranks' slices, in order, count from 0 to `total`.
bool is_global_ramp(MPI_Comm comm, const Doubles& slice, int total) {
  int count = static_cast<int>(slice.size());
  int end = 0;
  MPI_Scan(&count, &end, 1, MPI_INT, MPI_SUM, comm);
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
  return count == total && slice == ramp_of(slice.size(), end - static_cast<int>(slice.size()));
}

TEST_P(Restart, GoesFromFourRanksToThreeToSeven) {
  constexpr int total = 60'000;
  std::int64_t step = 0;
  for (const int count : {4, 3, 7}) {
    on_ranks(count, [&](MPI_Comm comm, int size) {
      Registry state;
      // Written by the second and fourth rank only.
      const int writers = std::max(size / 2, 1);
      const bool writes = step == 0 && (size == 1 || rank() % 2 == 1);
      Doubles cells =
          ramp_of(writes ? total / writers : 0, static_cast<int>(rank() / 2 * total / writers));
      state.bind("cells/x", cells, {.layout = "cells", .granule = 16});
      const auto pairs =
          state.allocate<int>("cells/pairs", cells.size(), {.layout = "cells", .row_shape = {2}});
      std::string note = step == 0 ? "the same everywhere" : "";
      state.bind_stream(
          "note", [&](std::ostream& out) { out << note; },
          [&](std::istream& in) { std::getline(in, note); }, replicated);
      double remedy = step == 0 ? 0.25 : 1;
      state.bind("remedy", remedy, kept);

      Service service(comm, state, options(1));
      EXPECT_EQ(service.resume().has_value(), step != 0);
      EXPECT_EQ(service.step(), step);
      EXPECT_TRUE(is_global_ramp(comm, cells, total));
      EXPECT_EQ(pairs.rows(), cells.size());
      EXPECT_EQ(cells.size() % 16, 0U);
      EXPECT_TRUE(step == 0 || std::abs(static_cast<int>(cells.size()) - (total / size)) <= 16);
      EXPECT_EQ(note, "the same everywhere");
      EXPECT_EQ(remedy, 0.25);
      EXPECT_EQ(service.snapshots().size(), 1U);
      EXPECT_FALSE(service.finish_step());
      service.close();
    });
    ++step;
  }
}

TEST_P(Restart, OnTheSameRanksGivesEachWhatItWrote) {
  const auto rows = static_cast<std::size_t>(rank() % 3) * 5;
  save([&](ProtectedState& run) {
    run.ramp("a", rows, rank(), {.attributes = {{"unit", "m"}}});
    run.ramp("mine", rows + 1, rank(), rank_local);
    run.ramp("none", 0, 0);
  });
  ProtectedState run;
  const auto array = run.ramp("a", 2, 0, {.flags = by_reference, .attributes = {{"new", 1.0}}});
  const auto mine = run.ramp("mine", 0, 0, rank_local);
  const auto none = run.ramp("none", 3, 0);
  EXPECT_EQ(run.service.restart(folder.path()).step, 10);
  EXPECT_EQ(values_of(array), ramp_of(rows, rank()));
  EXPECT_EQ(values_of(mine), ramp_of(rows + 1, rank()));
  EXPECT_EQ(none.rows(), 0U);
  EXPECT_EQ(array.options().attributes, (Attributes{{"new", 1.0}, {"unit", "m"}}));
  array.resize(100'000);
  EXPECT_FALSE(run.service.finish_step());
}

TEST_P(Restart, RefusesRankLocalDataOnOtherRanksByName) {
  if (ranks() == 1) GTEST_SKIP();
  const auto fill = [](Registry& state) {
    state.allocate<int>("links", 2, local_index);
    state.allocate<int>("seed", 1, rank_local);
    state.allocate<int>("ids", 2, global_index);
  };
  save([&](ProtectedState& run) { fill(run.state); });
  on_ranks(1, [&](MPI_Comm comm, int /*size*/) {
    Registry state;
    fill(state);
    Checkpoint checkpoint(comm, file(10));
    for (const char* name : {"'links' means something only", "'seed' means something only"}) {
      EXPECT_TRUE(throws(ErrorCode::schema_mismatch, name, [&] { checkpoint.restore(state); }));
    }
    checkpoint.restore(state, {.rank_local = RestoreOptions::RankLocal::skip});
    EXPECT_EQ(state.get("ids").rows(), 2U * ranks());
    EXPECT_EQ(state.get("links").rows(), 2U);
    checkpoint.close();
  });
}

TEST_P(Restart, ReportsEverySchemaChangeAndCanAllowIt) {
  save([](ProtectedState& run) {
    for (const char* name : {"dropped", "retyped", "same"}) run.ramp(name, 3, 300);
  });
  ProtectedState run(options(5));
  const auto same = run.ramp("same", 1, 0);
  const auto added = run.ramp("added", 1, 7);
  const auto retyped = run.state.allocate<std::int16_t>("retyped", 1);
  for (const char* words :
       {"'dropped' is in the checkpoint but not registered",
        "'added' is registered but not in the checkpoint",
        "'retyped' is stored as partitioned float64 but registered as partitioned int16"}) {
    EXPECT_TRUE(all_throw(ErrorCode::schema_mismatch, words, [&] { run.service.resume(); }));
  }
  EXPECT_EQ(values_of(same), Doubles{0});

  run.service.resume({.missing = Missing::keep, .extra = Extra::skip, .retyped = Retyped::convert});
  EXPECT_EQ(values_of(same), ramp_of(3, 300));
  EXPECT_EQ(values_of(retyped), (std::vector<std::int16_t>{300, 301, 302}));
  EXPECT_FALSE(run.state.contains("dropped"));

  // The state differs from the file, so a rollback from disk needs a checkpoint of its own.
  run.service.wait();
  EXPECT_TRUE(std::filesystem::exists(file(10, "superseded/")));
  Checkpoint rewritten(MPI_COMM_WORLD, file(10));
  EXPECT_EQ(rewritten.contents().arrays.front().name, "added");
  rewritten.close();
  EXPECT_EQ(values_of(added), Doubles{7});
}

TEST_P(Restart, RefusesAConversionThatLosesAValue) {
  save([](ProtectedState& run) { run.ramp("a", 3, is_last_rank() ? 126 : 0); });
  ProtectedState run;
  const auto array = run.state.allocate<std::int8_t>("a", 1);
  EXPECT_TRUE(all_throw(ErrorCode::schema_mismatch, "element 2 does not fit in int8",
                        [&] { run.service.restart(file(10), {.retyped = Retyped::convert}); }));
  EXPECT_EQ(array.rows(), 1U);
}

TEST_P(Restart, ListsAndAdoptsWhatIsNotRegisteredYet) {
  save([](ProtectedState& run) { run.ramp("late", 4, 1, {.layout = "cells"}); });
  Checkpoint checkpoint(MPI_COMM_WORLD, folder.path());
  const Contents& contents = checkpoint.contents();
  EXPECT_EQ(contents.ranks, ranks());
  EXPECT_EQ(contents.attributes.at("box"), Attribute(2.5));
  EXPECT_EQ(contents.arrays.at(0).rows, 4U * ranks());
  EXPECT_EQ(contents.arrays.at(0).options.layout, "cells");
  Registry state;
  checkpoint.restore(state, {.extra = Extra::adopt});
  checkpoint.close();
  EXPECT_TRUE(throws(ErrorCode::size_mismatch, "restored with 4 rows",
                     [&] { state.allocate<double>("late", 5); }));
  EXPECT_EQ(values_of(state.allocate<double>("late", 4)), ramp_of(4, 1));
}

TEST_P(Restart, InStagesWithTheReadersOwnCut) {
  save([](ProtectedState& run) {
    for (const char* name : {"mesh/key", "state/H"})
      run.ramp(name, 10, 10 * rank(), {.layout = "cells"});
  });
  ProtectedState run(options(never));
  Doubles keys;
  Doubles depth;
  const std::uint64_t wanted = is_last_rank() ? (9 * ranks()) + 1 : 1;
  run.state.bind("mesh/key", keys, {.layout = "cells"});
  run.service.resume([&](Checkpoint& checkpoint) {
    EXPECT_TRUE(all_throw(ErrorCode::size_mismatch, "the ranks ask for", [&] {
      checkpoint.restore(run.state, {.only = {"mesh/"}, .rows = {{"cells", 11}}});
    }));
    EXPECT_TRUE(all_throw(ErrorCode::unknown_name, "'mash/'",
                          [&] { checkpoint.restore(run.state, {.only = {"mash/"}}); }));
    checkpoint.restore(run.state, {.only = {"mesh/"}, .rows = {{"cells", wanted}}});
    depth.resize(keys.size());
    run.state.bind("state/H", std::span(depth), {.layout = "cells"});
    checkpoint.restore(run.state, {.except = {"mesh/"}});
  });
  EXPECT_EQ(depth.size(), wanted);
  EXPECT_TRUE(is_global_ramp(MPI_COMM_WORLD, depth, 10 * ranks()));
}

TEST_P(Restart, ARestorerThatThrowsOnOneRankDoesNotHang) {
  save([](ProtectedState& run) { run.ramp("a", 1, 0); });
  ProtectedState run(options(never));
  run.ramp("a", 1, 0);
  EXPECT_TRUE(all_throw(ErrorCode::callback_failed, "no room for the mesh", [&] {
    run.service.resume([&](Checkpoint& checkpoint) {
      if (is_last_rank()) throw std::runtime_error("no room for the mesh");
      checkpoint.restore(run.state);
    });
  }));
  EXPECT_EQ(run.service.resume().value().step, 10);
}

TEST_P(Restart, SkipsDamagedCheckpointsButNeverStartsAfresh) {
  {
    ProtectedState run(options(1));
    const auto array = run.ramp("a", 1, 0.123);
    run.service.start();
    for (const double value : {1.123, 2.123}) {
      array.write()[0] = value;
      ASSERT_FALSE(run.service.finish_step());
    }
  }
  damage(file(2), 2.123);
  const auto restart = [&](const std::filesystem::path& path) {
    ProtectedState run;
    const auto array = run.ramp("a", 1, 0);
    const std::int64_t step = run.service.restart(path).step;
    EXPECT_EQ(run.has_warned("step-00000002"), path == folder.path() || rank() != 0);
    EXPECT_EQ(array.read()[0], step == 0 ? 0.123 : 1.123);
    return step;
  };
  EXPECT_EQ(restart(folder.path()), 1);
  EXPECT_EQ(restart(file(0)), 0);

  damage(file(1), 1.123);
  if (rank() == 0) std::filesystem::resize_file(file(0), 100);
  ProtectedState run(options(1));
  const auto array = run.ramp("a", 1, 5);
  EXPECT_TRUE(
      all_throw(ErrorCode::damaged, "step-00000002", [&] { run.service.restart(file(2)); }));
  EXPECT_TRUE(
      all_throw(ErrorCode::damaged, "no older checkpoint is sound", [&] { run.service.resume(); }));
  EXPECT_TRUE(all_throw(ErrorCode::nothing_to_restore, "absent",
                        [&] { run.service.restart(folder / "absent"); }));
  EXPECT_EQ(array.read()[0], 5);
  EXPECT_TRUE(std::filesystem::exists(file(1)));
}

TEST_P(Restart, GoesOnToACopyThatPassesTheChecksUnlessOneIsNamed) {
  {
    ProtectedState run(options(never));
    const auto depth = run.ramp("H", 1, 0);
    for (const int step : {1, 2, 3}) {
      depth.write()[0] = is_last_rank() ? 2 - step : 1;
      run.service.snapshot({.step = step, .level = Level::disk});
    }
  }
  ProtectedState run(options(never));
  const auto depth = run.ramp("H", 1, 5, {.checks = positive});
  EXPECT_TRUE(
      all_throw(ErrorCode::check_failed, "step-00000003", [&] { run.service.restart(file(3)); }));
  EXPECT_TRUE(
      all_throw(ErrorCode::check_failed, "H[0]", [&] { run.service.resume({.except = {"H"}}); }));
  EXPECT_EQ(run.warnings, "") << "no older copy could mend what is not restored";
  EXPECT_TRUE(std::filesystem::exists(file(3)));

  EXPECT_EQ(run.service.resume().value().step, 1);
  EXPECT_EQ(depth.read()[0], 1);
  EXPECT_TRUE(run.has_warned("the restored state is bad"));
  EXPECT_TRUE(std::filesystem::exists(file(3, "superseded/")));
}

TEST_P(Restart, NeverMixesACopyThatFailedTheChecksIntoAnOlderOne) {
  {
    ProtectedState run(options(never));
    const auto depth = run.ramp("H", 1, 1);
    run.service.snapshot({.step = 1, .level = Level::disk});
    depth.write()[0] = -1;
    run.ramp("late", 1, 2);
    run.service.snapshot({.step = 2, .level = Level::disk});
  }
  ProtectedState run(options(never));
  run.ramp("H", 1, 5, {.checks = positive});
  run.ramp("late", 1, 0);
  EXPECT_TRUE(all_throw(ErrorCode::check_failed, "no older checkpoint is good",
                        [&] { run.service.resume({.missing = Missing::keep}); }));
  EXPECT_TRUE(run.has_warned("late"));
  EXPECT_TRUE(std::filesystem::exists(file(2)));
}

TEST_P(Restart, NeverMixesACopyThatProvedDamagedHalfWayIntoAnOlderOne) {
  {
    ProtectedState run(options(never));
    const auto depth = run.ramp("H", 1, 1.123);
    run.service.snapshot({.step = 1, .level = Level::disk});
    depth.write()[0] = 2.123;
    run.ramp("late", 1, 2);
    run.state.bind_stream("note", [](std::ostream&) {}, [](std::istream&) {});
    run.service.snapshot({.step = 2, .level = Level::disk});
  }
  ProtectedState run(options(never));
  run.ramp("H", 1, 5);
  run.ramp("late", 1, 0);
  run.state.bind_stream(
      "note", [](std::ostream&) {}, [](std::istream&) { throw Error(ErrorCode::damaged, "no"); });
  EXPECT_TRUE(all_throw(ErrorCode::damaged, "no older checkpoint is good",
                        [&] { run.service.resume({.missing = Missing::keep}); }));

  damage(file(2), 2.123);
  const auto in_stages = [&](Checkpoint& checkpoint) {
    checkpoint.restore(run.state, {.only = {"late"}, .missing = Missing::keep});
    checkpoint.restore(run.state, {.only = {"H"}});
  };
  EXPECT_TRUE(all_throw(ErrorCode::damaged, "no older checkpoint is good",
                        [&] { run.service.resume(in_stages); }));
  EXPECT_TRUE(std::filesystem::exists(file(2)));
}

TEST_P(Restart, AFreshRunNeitherDestroysNorLosesToAnOlderOne) {
  save([](ProtectedState& run) { run.ramp("a", 1, 1); });
  {
    ProtectedState fresh(options(5));
    fresh.ramp("a", 1, 2);
    fresh.service.start();
    EXPECT_TRUE(fresh.has_warned("superseded"));
    Registry other;
    EXPECT_TRUE(all_throw(ErrorCode::in_use, "",
                          [&] { const Service second(MPI_COMM_WORLD, other, options(5)); }));
  }
  ProtectedState run(options(5));
  const auto array = run.ramp("a", 1, 0);
  EXPECT_EQ(run.service.resume().value().step, 0);
  EXPECT_EQ(array.read()[0], 2);
  EXPECT_EQ(run.service.restart(file(10, "superseded/")).step, 10);
  EXPECT_EQ(array.read()[0], 1);
}

TEST_P(Restart, TryResumeBeginsNothingWithoutACopy) {
  for (const bool is_first : {true, false}) {
    ProtectedState run(options(5));
    const auto depth = run.ramp("H", 1, 0, {.checks = positive});
    EXPECT_EQ(run.service.try_resume().has_value(), !is_first);
    if (is_first) {
      EXPECT_TRUE(run.service.snapshots().empty());
      EXPECT_FALSE(run.service.last_saved(Level::disk));
      depth.write()[0] = 3;
      run.service.start(42);
    }
    EXPECT_EQ(run.service.step(), 42);
    EXPECT_EQ(depth.read()[0], 3);
    EXPECT_EQ(run.warnings, "");
  }
}

TEST_P(Restart, ThatSupersedesEveryCheckpointLeavesOneToResumeFrom) {
  save([](ProtectedState& run) { run.ramp("a", 1, 1); });
  save([](ProtectedState& run) { run.ramp("a", 1, 2); });
  for (const Interval every : {Interval(5), never}) {
    ProtectedState run(options(every, never));
    run.ramp("a", 1, 0);
    run.service.snapshot({.step = 20, .level = Level::disk});
    run.service.restart(file(10, "superseded/"));
    EXPECT_TRUE(std::filesystem::exists(file(10))) << "without waiting";
  }
  ProtectedState run(options(never));
  const auto array = run.ramp("a", 1, 0);
  EXPECT_TRUE(run.service.resume());
  EXPECT_EQ(array.read()[0], 1);
}

TEST_P(Restart, WarnsIfOnlySupersededCheckpointsAreLeft) {
  for (const double value : {1, 2}) save([&](ProtectedState& run) { run.ramp("a", 1, value); });
  if (rank() == 0) std::filesystem::remove(file(10));
  ProtectedState run(options(5));
  EXPECT_FALSE(run.service.resume());
  EXPECT_TRUE(run.has_warned("no checkpoint to resume from"));
}

TEST_P(Restart, KeepsTheReferenceOfAConservedSum) {
  for (const bool is_first : {true, false}) {
    ProtectedState run(options(1));
    const auto mass = run.ramp("mass", 1, 100);
    run.service.conserve("mass", [&](ExactSum& sum) { sum.add(mass.read()); }, {.relative = 0.01});
    run.service.resume();
    mass.write()[0] += 0.75;
    EXPECT_EQ(run.service.finish_step().has_value(), !is_first);
  }
}

}  // namespace
}  // namespace belay::test
