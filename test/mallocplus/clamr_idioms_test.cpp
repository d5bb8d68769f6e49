// What CLAMR does with MallocPlus, under a service.

#include "belay/inspect.hpp"
#include "support/protected_state.hpp"

namespace belay::test {
namespace {

using Doubles = std::vector<double>;

std::vector<std::string> names_of(const std::vector<AnyArray>& arrays) {
  std::vector<std::string> names;
  names.reserve(arrays.size());
  for (const AnyArray& array : arrays) names.push_back(array.name());
  return names;
}

TEST(Find, GivesTheArrayAtAnAddressWhereverItHasMoved) {
  Registry state;
  Doubles own(3);
  const auto owned = state.allocate<double>("owned", 4);
  const auto bound = state.bind("bound", own);
  state.bind("at the start", std::span(own).first(0));
  owned.set_ghost_rows(2);
  EXPECT_EQ(state.find(&owned.ghosts()[1]), owned);
  EXPECT_EQ(state.find(own.data()), bound);
  EXPECT_FALSE(state.find(own.data() + 3).exists());
  EXPECT_FALSE(state.find(nullptr).exists());
  own.resize(100'000);
  EXPECT_EQ(state.find(&own.back()), bound);
}

TEST(OwnFlags, SelectArraysAndStayOutOfFiles) {
  constexpr Flags balanced = own_flag<0>;
  const TempDir folder;
  ProtectedState run({.disk = {.directory = folder.path()}});
  const auto first = run.ramp("a", 2, 0, balanced | own_flag<11>);
  const auto second = run.ramp("b", 2, 0);
  run.state.resize_all({.flags = balanced}, 5);
  EXPECT_EQ(first.rows() + second.rows(), 7U);
  second.change_flags(balanced);
  first.change_flags({}, balanced);
  EXPECT_EQ(names_of(run.state.arrays({.flags = balanced})), std::vector<std::string>{"b"});
  run.service.snapshot({.level = Level::disk});
  run.service.wait();
  EXPECT_EQ(CheckpointReader(folder.path()).contents().arrays[0].options.flags,
            restart_data | partitioned);
  run.service.restart(folder.path());
  EXPECT_TRUE(second.options().flags.has(balanced));
}

class ChangedFlags : public testing::TestWithParam<Level> {};

TEST_P(ChangedFlags, ARollbackUndoesAChangeBetweenRestartDataAndScratch) {
  const TempDir folder;
  ProtectedState run({.memory = {.every = GetParam() == Level::disk ? never : 1},
                      .disk = {.directory = folder.path()}});
  Doubles leaves{1};
  Doubles joins{2};
  const auto leaving = run.state.bind("leaves", leaves, {.checks = positive});
  const auto joining = run.state.bind("joins", joins, scratch);
  run.service.snapshot({.level = GetParam()});
  leaving.change_flags(scratch);
  joining.change_flags(restart_data);
  leaves = {-1, -1};
  joins = {20};
  EXPECT_FALSE(run.service.check());
  EXPECT_EQ(run.service.rollback().level, GetParam());
  EXPECT_EQ(leaves, Doubles{1});
  EXPECT_EQ(joins, Doubles{20});
  EXPECT_FALSE(leaving.owned() || leaving.options().flags.has(scratch));
  EXPECT_TRUE(joining.exists() && joining.options().flags.has(scratch));
  leaves = {-1};
  EXPECT_TRUE(run.service.check());

  leaves = {5};
  joining.change_flags(restart_data);
  run.service.snapshot({.step = 1, .level = GetParam()});
  leaving.change_flags(kept);
  leaves = joins = {6};
  run.service.rollback();
  EXPECT_EQ(leaves, Doubles{6});
  EXPECT_EQ(joins, Doubles{20});
}

TEST_P(ChangedFlags, WhatWasKeptOrZeroedIsStillTreatedSo) {
  const TempDir folder;
  ProtectedState run({.memory = {.every = GetParam() == Level::disk ? never : 1},
                      .disk = {.directory = folder.path()}});
  const auto remedy = run.ramp("remedy", 1, 2, kept);
  const auto sums = run.ramp("sums", 1, 2, zeroed);
  run.service.snapshot({.level = GetParam()});
  for (const auto& array : {remedy, sums}) {
    array.change_flags(scratch);
    array.change_flags(own_flag<1>);
    array.write()[0] = 5;
  }
  run.service.rollback();
  EXPECT_EQ(std::pair(remedy.read()[0], sums.read()[0]), std::pair(5.0, 0.0));
  EXPECT_TRUE(sums.options().flags.has(zeroed | own_flag<1>));
}

INSTANTIATE_TEST_SUITE_P(From, ChangedFlags, testing::Values(Level::memory, Level::disk));

TEST(ChangeFlags, RefusesWhatWouldChangeTheStorage) {
  Registry state;
  const auto array = state.allocate<double>("a", 1, kept);
  const auto clashing = state.allocate<double>("a/b", 1, scratch);
  EXPECT_TRUE(
      throws(ErrorCode::invalid_argument, "can change", [&] { array.change_flags(replicated); }));
  EXPECT_TRUE(
      throws(ErrorCode::invalid_argument, "only one of kept", [&] { array.change_flags(zeroed); }));
  EXPECT_TRUE(
      throws(ErrorCode::invalid_argument, "integers", [&] { array.change_flags(local_index); }));
  EXPECT_TRUE(
      throws(ErrorCode::duplicate_name, "clashes", [&] { clashing.change_flags(restart_data); }));
  EXPECT_EQ(array.options().flags, restart_data | partitioned | kept);
}

TEST(BoundMemory, IsSwappedAndReplacedLikeTheRegistrysOwn) {
  ProtectedState run;
  Doubles one{1};
  Doubles other{2, 3};
  const auto now = run.state.bind("now", one);
  const auto next = run.state.bind("next", other, scratch);
  run.service.start();
  run.state.swap(now, next);
  EXPECT_EQ(now.read().data(), other.data());
  run.service.rollback();
  EXPECT_EQ(other, Doubles{1});

  run.state.replace(now, run.ramp("new", 2, 7, scratch));
  EXPECT_TRUE(now.owned());
  EXPECT_EQ(values_of(now), (Doubles{7, 8}));
  other = {9};
  run.service.rollback();
  EXPECT_EQ(values_of(now), Doubles{1});
  EXPECT_EQ(other, Doubles{9});
}

TEST(Views, KeepTheirNamesApartUnderOneSnapshot) {
  ProtectedState run;
  Registry mesh(run.state, "mesh");
  Registry water(run.state, "state");
  const auto neighbours = mesh.allocate<int>("x", 2, {.layout = "cells", .flags = local_index});
  const auto depth = water.allocate<double>("x", 2, {.layout = "cells"});
  Registry(water, "gpu").allocate_patches<double>("p", 1);
  EXPECT_TRUE(run.state.contains("state/gpu/p") && water.contains("gpu/p") &&
              !mesh.contains("gpu/p"));
  EXPECT_EQ(water.get("x"), depth);
  EXPECT_FALSE(mesh.find(depth.read().data()).exists());
  EXPECT_EQ(mesh.memory_report().arrays.size(), 1U);
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "slashes", [&] { Registry(mesh, "a/"); }));
  depth.write()[0] = 5;
  run.service.start();

  water.reorder_all({.layout = "cells"}, std::vector<std::uint64_t>{1, 0});
  EXPECT_EQ(values_of(depth), (Doubles{0, 5}));
  EXPECT_EQ(values_of(neighbours), (std::vector{1, 1}));
  mesh.resize_all({}, 3);
  EXPECT_EQ(depth.rows(), 2U);
  water.remove("x");
  run.service.rollback();
  EXPECT_EQ(values_of(depth), (Doubles{5, 0}));
  EXPECT_EQ(values_of(neighbours), (std::vector{0, 0}));
}

TEST(Views, NoticeThatTheWholeHasGone) {
  auto whole = std::make_unique<Registry>();
  Registry view(*whole, "v");
  whole.reset();
  EXPECT_TRUE(throws(ErrorCode::invalid_call, "has gone", [&] { view.allocate<int>("a", 1); }));
}

}  // namespace
}  // namespace belay::test
