#include <fmt/core.h>

#include <cmath>
#include <random>

#include "belay/fault_injection.hpp"
#include "support/patch_owner.hpp"
#include "support/protected_state.hpp"

namespace belay::test {
namespace {

std::uint64_t my_key(std::uint64_t number) { return (number * ranks()) + rank(); }

TEST(Patches, RollBackAcrossARegrid) {
  for (const int ghosts : {0, 2}) {
    ProtectedState run({.memory = {.threads = ghosts + 1}});
    PatchOwner code(run.state, "u", ghosts, {.checks = finite});
    code.set(my_key(9), {3, 5}, 10);
    code.set(my_key(1), {0, 4}, 0);
    code.set(my_key(UINT64_MAX / 8), {701, 403}, 20);
    const auto saved = code.values();
    run.service.start();
    for (int time = 0; time < 2; ++time) {
      code.patches.erase(my_key(9));
      code.set(my_key(1), {2, 2}, 1);
      code.set(my_key(5), {4, 4}, 2);
      if (is_last_rank()) code.view(my_key(5))(2, 1) = NAN;
      const Fault fault = run.service.finish_step().value().fault;
      EXPECT_EQ(fault.key, (6 * ranks()) - 1);
      EXPECT_EQ(fault.index, 9U);
      EXPECT_TRUE(fault.reason.starts_with(fmt::format("u[patch {}][9] is NaN", *fault.key)));
      EXPECT_TRUE(code.values() == saved);
      EXPECT_TRUE(code.has_untouched_ghosts());
    }
  }
}

TEST(Patches, AreCheckedOnStepsThatSaveNothingButTheirGhostsAreNot) {
  ProtectedState run({.memory = {.every = 100}});
  PatchOwner code(run.state, "u", 1, {.checks = positive});
  code.set(my_key(0), {300, 300}, 1);
  run.service.start();
  EXPECT_FALSE(run.service.finish_step());
  code.view(my_key(0))(299, 299) = 0;
  EXPECT_EQ(run.service.finish_step().value().fault.index, 89'999U);
}

// Enough of one size to be copied in pairs, past the cache.
TEST(Patches, ManyOfOneSizeAreCheckedAndComeBack) {
  ProtectedState run;
  PatchOwner code(run.state, "u", 0, {.checks = finite});
  for (int patch = 0; patch < 1500; ++patch) code.set(my_key(patch), {16, 32}, patch);
  const auto saved = code.values();
  run.service.start();
  for (int patch = 1400; patch < 1464; patch += 21) {
    code.view(my_key(patch))(15, 31) = INFINITY;
    const Fault fault = run.service.finish_step().value().fault;
    EXPECT_EQ(fault.key, patch * ranks());
    EXPECT_EQ(fault.index, 511U);
  }
  EXPECT_TRUE(code.values() == saved);
}

struct Odd {
  std::array<float, 3> values;
};

TEST(Patches, TakeAnyStridesAndElementSize) {
  std::mt19937_64 random(7);
  for (int trial = 0; trial < 40; ++trial) {
    const std::size_t dimensions = 1 + (trial % limits::patch_dimensions);
    std::vector<std::uint64_t> extents(dimensions);
    std::vector<std::uint64_t> strides(dimensions);
    std::vector<std::size_t> order(dimensions);
    std::iota(order.rbegin(), order.rend(), 0);
    if (trial % 4 == 0) std::ranges::shuffle(order, random);
    std::uint64_t size = 1 + (trial % 5 == 0 ? 1 : 0);
    for (const std::size_t dimension : order) {
      extents[dimension] = 1 + (random() % std::lround(std::pow(40'000, 1.0 / dimensions)));
      strides[dimension] = size;
      size *= extents[dimension] + (random() % 2);
    }
    std::vector<std::byte> array = random_bytes(size * sizeof(Odd), trial);
    const std::vector<std::byte> saved = array;
    ProtectedState run;
    run.state.bind_patches<Odd>("u", dimensions, [&](PatchList<Odd>& list) {
      list.add({my_key(0), Shape(extents), reinterpret_cast<Odd*>(array.data()), Shape(strides)});
    });
    run.service.start();
    std::ranges::fill(array, std::byte{});
    run.service.rollback();

    std::vector<std::byte> expected(array.size());
    for (std::uint64_t element = 0; element < Shape(extents).elements(); ++element) {
      std::uint64_t offset = 0;
      for (std::uint64_t rest = element, at = 0; at < dimensions; rest /= extents[at++]) {
        offset += rest % extents[at] * strides[at] * sizeof(Odd);
      }
      std::copy_n(&saved[offset], sizeof(Odd), &expected[offset]);
    }
    EXPECT_TRUE(array == expected) << trial;
  }
}

TEST(Patches, ComeBackInTheOrderOfTheirKeysHoweverThoseCluster) {
  std::mt19937_64 random(3);
  Registry state;
  const auto patches = state.allocate_patches<std::uint64_t>("u", 1);
  for (int count = 0; count < 20'000; ++count) {
    const std::uint64_t key = (random() % 3 << 62U) | (random() >> (2 + (random() % 62)));
    if (!patches.contains(key)) patches.add(key, 1)(0) = ~key;
  }
  Service service(MPI_COMM_SELF, state);
  service.start();
  std::vector<PatchInfo> given;
  state.remove("u");
  service.rollback();
  std::vector<std::uint64_t> cells;
  state.bind_patches<std::uint64_t>(
      "u", 1,
      [&](auto& list) {
        for (std::size_t at = 0; at < given.size(); ++at) list.add({given[at].key, 1, &cells[at]});
      },
      [&](std::span<const PatchInfo> wanted) {
        given = to_vector(wanted);
        cells.resize(given.size());
      });
  EXPECT_GT(given.size(), 15'000U);
  EXPECT_TRUE(std::ranges::is_sorted(given, {}, &PatchInfo::key));
  EXPECT_TRUE(std::ranges::equal(given, cells, {}, &PatchInfo::key, std::bit_not{}));
  service.close();
}

TEST(Patches, UnchangedOnesAreSharedAndNotRead) {
  ProtectedState run({.memory = {.depth = 8}});
  PatchOwner code(run.state, "u", 0, {.checks = finite});
  for (int patch = 0; patch < 100; ++patch) code.set(my_key(patch), {64, 64}, patch, 1);
  run.service.start();
  const auto held = [&] { return run.state.memory_report().pool.snapshot_bytes; };
  const std::uint64_t one = held();
  for (int step = 1; step < 8; ++step) {
    code.set(my_key(step), {64, 64}, -step, 2);
    ASSERT_FALSE(run.service.finish_step());
  }
  EXPECT_LT(held(), one * 5 / 4);
  const auto saved = code.values();
  code.view(my_key(50))(0, 0) = NAN;
  EXPECT_FALSE(run.service.check());
  run.service.rollback();
  EXPECT_TRUE(code.values() == saved);
}

TEST(Patches, AVersionMayComeAgainAfterARestoreThatLeftThemAlone) {
  for (const std::string restore : {"rollback", "group", "only", "replay"}) {
    const TempDir folder;
    ProtectedState run({.disk = {.directory = folder / "ck"}});
    run.state.allocate<int>("g/version", 1);
    PatchOwner code(run.state, "u", 0, {.flags = kept, .checks = finite});
    code.set(my_key(0), {8, 8}, 1, 7);
    run.service.start();
    run.service.snapshot({.level = Level::disk});
    run.service.wait();
    if (restore == "rollback") {
      run.service.rollback();
    } else if (restore == "group") {
      EXPECT_FALSE(run.service.snapshot_group("g"));
      run.service.rollback_group("g");
    } else if (restore == "only") {
      Checkpoint file(MPI_COMM_WORLD, folder / "ck");
      file.restore(run.state, {.only = {"g/version"}});
      file.close();
    } else {
      EXPECT_FALSE(run.service.check_replay([] {}));
    }
    code.set(my_key(0), {8, 8}, NAN, 7);
    EXPECT_TRUE(run.service.check()) << restore;
    code.set(my_key(0), {8, 8}, 2, 7);
    const auto saved = code.values();
    run.service.snapshot({.step = 1, .level = Level::disk});
    run.service.wait();
    Checkpoint file(MPI_COMM_WORLD, folder / "ck");
    file.restore(run.state);
    file.close();
    EXPECT_TRUE(code.values() == saved) << restore;
  }
}

TEST(Patches, MatchAModelThroughRandomRegridsAndSharingStaysBounded) {
  std::mt19937_64 random(11);
  ProtectedState run({.memory = {.depth = 3}});
  PatchOwner code(run.state, "u");
  std::map<std::uint64_t, PatchOwner::Values> model{{run.service.snapshot().id, {}}};
  std::uint64_t version = 0;
  for (int round = 0; round < 150; ++round) {
    for (auto changes = random() % 12; changes-- > 0;) {
      const std::uint64_t key = my_key(random() % 40 * 0x0101010101);
      const std::uint64_t most = random() % 20 == 0 ? 200 : 20;
      code.set(key, {random() % most, random() % most}, round, ++version);
      if (random() % 4 == 0) code.patches.erase(key);
    }
    if (random() % 8 != 0) {
      model[run.service.snapshot().id] = code.values();
      continue;
    }
    const auto copies = run.service.snapshots();
    const SnapshotCopy back = run.service.rollback(copies[random() % copies.size()].id);
    ASSERT_TRUE(code.values() == model.at(back.id)) << round;
    version = 0;
    for (auto& [key, patch] : code.patches) patch.version = ++version;
  }

  // Each snapshot leaves one more patch behind in a slab that is otherwise out of date.
  code.patches.clear();
  for (int round = 0; round < 40; ++round) {
    for (int patch = round; patch < 40; ++patch)
      code.set(my_key(patch), {32, 32}, round, ++version);
    run.service.snapshot();
  }
  EXPECT_LT(run.state.memory_report().pool.snapshot_bytes, 4 * 40 * 32 * 32 * sizeof(double));
}

TEST(Patches, ADamagedSnapshotIsSkipped) {
  ProtectedState run;
  PatchOwner code(run.state, "u");
  code.set(my_key(3), {9, 9}, 1);
  const auto saved = code.values();
  run.service.start();
  code.set(my_key(3), {9, 9}, 2);
  ASSERT_FALSE(run.service.finish_step());
  EXPECT_TRUE(!is_last_rank() || damage_newest_snapshot(run.service));
  EXPECT_EQ(run.service.rollback().step, 0);
  EXPECT_TRUE(code.values() == saved);
  EXPECT_TRUE(run.has_warned(fmt::format("patch {} has changed", (4 * ranks()) - 1)));
}

TEST(Patches, AForgottenVersionIsFoundWhenDebugging) {
  ProtectedState run({}, {.write_protect = true});
  PatchOwner code(run.state, "u");
  code.set(my_key(0), {4, 4}, 1, 7);
  run.service.start();
  ASSERT_FALSE(run.service.finish_step());
  code.view(my_key(0))(1, 1) = 0;
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument,
                        "patch 0 has changed, but still has the version 7",
                        [&] { run.service.snapshot(); }));
}

TEST(Patches, TheRegistryCanOwnThem) {
  ProtectedState run;
  const auto owned = run.state.allocate_patches<int>("u", 2, by_reference, {1, 1});
  const auto flux = run.state.allocate_patches<int>("flux", 1, zeroed);
  owned.add(my_key(1), {2, 3})(1, 2) = 5;
  owned.add(my_key(2), {1, 1})(-1, 1) = 9;
  flux.add(my_key(1), 4)(3) = 8;
  run.service.start();
  owned.write(my_key(1))(1, 2) = 6;
  ASSERT_FALSE(run.service.finish_step());
  owned.remove(my_key(2));
  owned.add(my_key(3), {7, 7});
  flux.remove(my_key(1));
  run.state.remove("u");
  EXPECT_FALSE(owned.exists());
  run.service.rollback();
  EXPECT_EQ(owned.list(), (std::vector<PatchInfo>{{my_key(1), {2, 3}}, {my_key(2), {1, 1}}}));
  EXPECT_EQ(owned.read(my_key(1))(1, 2), 6);
  EXPECT_EQ(owned.read(my_key(2))(-1, 1), 0);
  EXPECT_EQ(flux.read(my_key(1))(3), 0);
  EXPECT_TRUE(throws(ErrorCode::unknown_name, "no patch 99999", [&] { owned.remove(99999); }));
  EXPECT_TRUE(throws(ErrorCode::duplicate_name, "already", [&] { owned.add(my_key(1), {1, 1}); }));
}

TEST(Patches, ALevelThatVanishedComesBackAndCanBeBoundAgain) {
  ProtectedState run;
  auto code = std::make_unique<PatchOwner>(run.state, "level2/u");
  code->set(my_key(4), {5, 6}, 1);
  const auto saved = code->values();
  run.service.start();
  run.state.remove("level2/u");
  code.reset();
  run.service.rollback();
  ASSERT_FALSE(run.service.finish_step());
  EXPECT_TRUE(PatchOwner(run.state, "level2/u", 3).values() == saved);
}

TEST(Patches, WithoutAnAllocatorOtherShapesAreRefusedAndNothingChanges) {
  ProtectedState run;
  const auto clock = run.ramp("clock", 1, 0);
  PatchOwner code(run.state, "u", 1, {}, false);
  code.set(my_key(0), {2, 2}, 1);
  run.service.start();
  clock.write()[0] = 1;
  const auto refused = [&](std::string_view words) {
    return all_throw(ErrorCode::size_mismatch, words, [&] { run.service.rollback(); });
  };
  code.set(my_key(0), {2, 3}, 1);
  EXPECT_TRUE(refused("patch 0 was saved with the shape 2 x 2, but has 2 x 3"));
  code.set(my_key(0), {2, 2}, 5);
  code.set(my_key(1), {2, 2}, 5);
  EXPECT_TRUE(refused("which is not to be restored"));
  code.patches.erase(my_key(0));
  EXPECT_TRUE(refused("patch 0 is to be restored on this rank, which lacks it"));
  EXPECT_EQ(clock.read()[0], 1);
}

TEST(Patches, BadInputIsNamedOnAllRanks) {
  ProtectedState run;
  double cell = 0;
  std::vector<Patch<double>> listed;
  run.state.bind_patches<double>("u", 2, [&](PatchList<double>& list) {
    for (const auto& patch : listed) list.add(patch);
  });
  const auto refuses = [&](ErrorCode code, std::string_view words, std::vector<Patch<double>> bad) {
    if (is_last_rank()) listed = std::move(bad);
    return all_throw(code, words, [&] { run.service.snapshot(); });
  };
  EXPECT_TRUE(refuses(ErrorCode::duplicate_name, "two patches have the key 4",
                      {{4, {1, 1}, &cell}, {2, {1, 1}, &cell}, {4, {1, 1}, &cell}}));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "have 2 dimensions", {{4, 1, &cell}}));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "null address", {{4, {1, 1}}}));
  EXPECT_TRUE(
      refuses(ErrorCode::invalid_argument, "strides -1 x 1", {{4, {2, 1}, &cell, {-1, 1}}}));
  EXPECT_TRUE(refuses(ErrorCode::limit_exceeded, "0 x -3", {{4, {0, -3}, &cell}}));
  EXPECT_TRUE(
      refuses(ErrorCode::limit_exceeded, "past the limit", {{4, {1L << 22, 1L << 22}, &cell}}));
  listed.clear();

  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "distribution",
                     [&] { run.state.allocate_patches<int>("v", 1, replicated); }));
  EXPECT_TRUE(throws(ErrorCode::limit_exceeded, "6 dimensions",
                     [&] { run.state.allocate_patches<int>("v", 7); }));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "keyed",
                     [&] { run.state.allocate<int>("v", 1, keyed); }));
  EXPECT_TRUE(
      throws(ErrorCode::duplicate_name, "group", [&] { run.state.allocate<int>("u/data", 1); }));
  EXPECT_TRUE(
      throws(ErrorCode::type_mismatch, "patches", [&] { std::ignore = run.state.get("u"); }));
  run.state.allocate_patches<int>("v", 1, {.layout = "boxes"}).add(my_key(0), 1);
  run.state.allocate_patches<int>("w", 1, {.layout = "boxes"}).add(my_key(1), 1);
  EXPECT_TRUE(refuses(ErrorCode::size_mismatch, "its keys are not those of 'v'", {}));
}

TEST(Patches, TheReplayCheckNamesThePatch) {
  ProtectedState run;
  PatchOwner code(run.state, "u");
  code.set(my_key(0), {3, 3}, 0);
  code.set(my_key(1), {3, 3}, 0);
  int unregistered = 0;
  const Fault value =
      run.service.check_replay([&] { code.view(my_key(1))(1, 2) = ++unregistered; }).value();
  EXPECT_EQ(value.key, ranks());
  EXPECT_EQ(value.index, 5U);
  const Fault shape =
      run.service.check_replay([&] { code.set(my_key(++unregistered), {1, 2}, 0); }).value();
  EXPECT_NE(shape.reason.find("was 1 x 2 after the step, and absent"), std::string::npos)
      << shape.reason;
}

TEST(Groups, OneLevelGoesBackAlone) {
  ProtectedState run;
  const auto coarse = run.ramp("level1/u", 4, 0, {.checks = finite});
  const auto similar = run.ramp("level10/u", 4, 0);
  const auto fine = run.ramp("level/u", 4, 0, {.checks = finite});
  const auto retries = run.ramp("level/retries", 1, 0, kept);
  PatchOwner code(run.state, "level/patches");
  code.set(my_key(0), {2, 2}, 1);
  run.service.start();
  fine.write()[0] = 7;
  coarse.write()[0] = NAN;
  const auto saved = code.values();
  ASSERT_FALSE(run.service.snapshot_group("level"));

  for (int time = 1; time <= 2; ++time) {
    fine.resize(9);
    if (is_last_rank()) fine.write()[8] = NAN;
    code.set(my_key(time), {3, 3}, 0);
    run.ramp("level/new", 1, 0);
    similar.write()[0] = retries.write()[0] = time;
    EXPECT_EQ(run.service.check_group("level/").value().index, 8U);
    EXPECT_TRUE(run.service.snapshot_group("level"));
    run.service.rollback_group("level");
    EXPECT_EQ(values_of(fine), (std::vector<double>{7, 1, 2, 3}));
    EXPECT_TRUE(code.values() == saved);
    EXPECT_FALSE(run.state.contains("level/new"));
    EXPECT_EQ(similar.read()[0], time);
    EXPECT_EQ(retries.read()[0], time);
    EXPECT_TRUE(std::isnan(coarse.read()[0]));
  }
  EXPECT_EQ(run.service.check_group("level", !is_last_rank()).value().kind,
            Fault::Kind::user_check);
  EXPECT_EQ(run.service.snapshots().size(), 1U);
  EXPECT_GT(run.service.statistics().group_seconds, 0);
}

TEST(Groups, ARegridLeavesNamesOnBothSidesAlone) {
  ProtectedState run;
  for (const char* name : {"g.", "g/a", "g0/a"}) run.state.allocate<int>(name, 1);
  run.service.start();
  EXPECT_FALSE(run.service.snapshot_group("g"));
  run.state.remove("g/a");
  for (const char* name : {"g-", "g/0", "g/z", "g0/b"}) run.state.allocate<int>(name, 1);
  run.service.rollback_group("g");
  for (const char* name : {"g-", "g.", "g/a", "g0/a", "g0/b"})
    EXPECT_TRUE(run.state.contains(name));
  for (const char* name : {"g/0", "g/z"}) EXPECT_FALSE(run.state.contains(name));
}

TEST(Groups, ACopyEndsWithItsStep) {
  ProtectedState run;
  run.ramp("level/u", 4, 0);
  run.ramp("other/u", 4, 0);
  run.service.start();
  for (const bool is_good : {true, false}) {
    ASSERT_FALSE(run.service.snapshot_group("level"));
    EXPECT_NE(run.service.finish_step(is_good).has_value(), is_good);
    EXPECT_TRUE(all_throw(ErrorCode::nothing_to_restore, "'level/'",
                          [&] { run.service.rollback_group("level"); }));
  }
  for (const char* group : {"lev", "level/u", ""}) {
    EXPECT_TRUE(all_throw(ErrorCode::unknown_name, "begins with",
                          [&] { std::ignore = run.service.snapshot_group(group); }));
  }
  if (ranks() == 1) return;
  EXPECT_TRUE(all_throw(ErrorCode::ranks_disagree, "snapshot_group", [&] {
    std::ignore = run.service.snapshot_group(is_last_rank() ? "level" : "other");
  }));
}

}  // namespace
}  // namespace belay::test
