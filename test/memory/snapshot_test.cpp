#include <sys/uio.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <istream>
#include <ostream>

#include "belay/fault_injection.hpp"
#include "support/protected_state.hpp"

namespace belay::test {
namespace {

using Doubles = std::vector<double>;

// Every case runs with copies and with references.
class Snapshots : public testing::TestWithParam<bool> {
 protected:
  const Flags how = GetParam() ? by_reference : Flags{};
  ProtectedState run{{.memory = {.depth = 3}}, {.write_protect = true}};
};
INSTANTIATE_TEST_SUITE_P(, Snapshots, testing::Bool());

TEST_P(Snapshots, RollBackAcrossARegrid) {
  const auto grows = run.ramp("grows", 100, 1, how);
  const auto shrinks = run.ramp("shrinks", 20'000, 2, how);
  const auto vanishes = run.ramp("vanishes", 7, 3, how);
  const auto work = run.ramp("work", 2, 4, scratch);
  grows.set_attribute("unit", "m");
  const SnapshotInfo saved = run.service.snapshot({.step = 5, .attributes = {{"box", 2.5}}});

  for (int round = 0; round < 10; ++round) {
    grows.resize(50'000);
    grows.write()[0] = -1;
    grows.set_attribute("unit", "km");
    shrinks.resize(3);
    run.state.remove(vanishes);
    const auto appears = run.ramp("appears", 9, 5, how);
    work.write()[0] = round;

    EXPECT_EQ(run.service.rollback(), saved);
    EXPECT_EQ(values_of(grows), ramp_of(100, 1));
    EXPECT_EQ(values_of(shrinks), ramp_of(20'000, 2));
    EXPECT_EQ(values_of(vanishes), ramp_of(7, 3));
    EXPECT_FALSE(appears.exists());
    EXPECT_EQ(work.read()[0], round);
    EXPECT_EQ(grows.options().attributes.at("unit"), Attribute("m"));
  }
  EXPECT_EQ(run.service.step(), 5);
  EXPECT_EQ(run.service.attributes(saved.id).at("box"), Attribute(2.5));
}

TEST_P(Snapshots, RanksMayBeEmpty) {
  const std::size_t rows = std::array{0, 5, 0, 3}[rank()];
  const auto array = run.ramp("a", rows, 1, {.flags = how, .checks = positive});
  const auto uneven = run.service.snapshot();
  array.resize(0);
  run.service.snapshot();
  array.resize(4);
  run.service.rollback();
  EXPECT_EQ(array.rows(), 0U);
  run.service.rollback(uneven.id);
  EXPECT_EQ(values_of(array), ramp_of(rows, 1));
  EXPECT_EQ(run.service.snapshots().size(), 1U);
}

TEST_P(Snapshots, DamageOnOneRankSendsAllToTheSameOlderOne) {
  const auto array = run.ramp("a", 30'000, 0, how);
  run.ramp("unchanged", 40'000, 0, how);
  const auto older = run.service.snapshot();
  array.write()[5] = -5;
  run.service.snapshot();
  EXPECT_TRUE(!is_last_rank() || damage_newest_snapshot(run.service));
  EXPECT_EQ(run.service.rollback(), older);
  EXPECT_EQ(values_of(array), ramp_of(30'000, 0));
  EXPECT_TRUE(run.has_warned("'unchanged'"));

  EXPECT_TRUE(rank() != 0 || damage_newest_snapshot(run.service));
  array.write()[5] = -6;
  EXPECT_TRUE(all_throw(ErrorCode::damaged, "no sound snapshot", [&] { run.service.rollback(); }));
  EXPECT_EQ(array.read()[5], -6) << "a failed restore changes nothing";
}

TEST_P(Snapshots, KeptArraysStayAndZeroedOnesAreCleared) {
  const auto remedy = run.ramp("remedy", 1, 1, how | kept);
  const auto hints = run.ramp("hints", 3, 1, how | zeroed);
  Doubles fluxes{1, 2};
  run.state.bind("fluxes", fluxes, zeroed);
  run.service.snapshot();
  remedy.write()[0] = 0.5;
  hints.resize(9);
  fluxes = {3, 4, 5};
  const auto late = run.ramp("late", 1, 7, kept);
  run.service.rollback();
  EXPECT_EQ(values_of(remedy), Doubles{0.5});
  EXPECT_EQ(values_of(late), Doubles{7});
  EXPECT_EQ(values_of(hints), Doubles(3, 0));
  EXPECT_EQ(fluxes, Doubles(2, 0));
}

TEST_P(Snapshots, GhostsAreNeitherSavedNorChecked) {
  const auto array = run.ramp("a", 1000, 1, {.flags = how, .checks = finite});
  array.set_ghost_rows(8);
  std::ranges::fill(array.ghosts(), NAN);
  run.service.snapshot();
  const double* address = array.read().data();
  std::ranges::fill(array.ghosts(), 3);
  EXPECT_EQ(array.read().data(), address);
  array.resize(10);
  std::ranges::fill(array.ghosts(), 4);
  array.set_ghost_rows(0);
  run.service.rollback();
  EXPECT_EQ(values_of(array), ramp_of(1000, 1));
  EXPECT_EQ(array.ghost_rows(), 8U);
}

TEST_P(Snapshots, CanBeBuiltArrayByArray) {
  const auto early = run.ramp("z early", 5, 1, how);
  const auto late = run.ramp("a late", 5, 1, how);
  run.service.begin_snapshot();
  run.service.add_to_snapshot("z early");
  early.write()[0] = late.write()[0] = 9;
  const auto built = run.service.commit_snapshot();

  run.service.begin_snapshot();
  run.service.add_to_snapshot(is_last_rank() ? "slip" : "a late");
  EXPECT_TRUE(all_throw(ErrorCode::unknown_name, "'slip'", [&] { run.service.commit_snapshot(); }));
  EXPECT_TRUE(
      all_throw(ErrorCode::invalid_call, "begin_snapshot", [&] { run.service.commit_snapshot(); }));
  EXPECT_EQ(run.service.rollback(), built);
  EXPECT_EQ(early.read()[0], 1);
  EXPECT_EQ(late.read()[0], 9);
}

TEST(Ring, KeepsTheNewestWithTheirLineage) {
  ProtectedState run({.memory = {.every = 2, .depth = 50}});
  run.service.start();
  for (int step = 1; step <= 201; ++step) ASSERT_FALSE(run.service.finish_step());
  const auto held = run.service.snapshots();
  ASSERT_EQ(held.size(), 50U);
  EXPECT_EQ(held.front().step, 200);
  EXPECT_EQ(held.back().step, 102);
  EXPECT_EQ(held[0].parent, held[1].id);
  run.service.rollback(held[5].id);
  const auto branch = run.service.snapshot();
  EXPECT_EQ(branch.parent, held[5].id);
  EXPECT_GT(branch.id, held[0].id);
  EXPECT_TRUE(
      all_throw(ErrorCode::nothing_to_restore, "id", [&] { run.service.rollback(held[0].id); }));
}

TEST(Bound, NothingIsWrittenThroughAnOldPointer) {
  ProtectedState run;
  auto first = std::make_unique<Doubles>(ramp_of(50, 1));
  const auto handle = run.state.bind("a", std::span(*first));
  run.service.snapshot();
  run.state.remove("a");
  std::ranges::fill(*first, -1);
  run.service.rollback();
  EXPECT_EQ(*first, Doubles(50, -1));
  EXPECT_EQ(values_of(handle), ramp_of(50, 1));
  first.reset();

  Doubles second;
  run.state.bind("a", second);
  EXPECT_EQ(second, ramp_of(50, 1)) << "binding takes over what the rollback brought back";
  second = {0};
  run.service.rollback();
  EXPECT_EQ(second, ramp_of(50, 1));
}

TEST(Bound, AFixedSpanOfTheWrongSizeIsAnErrorThatChangesNothing) {
  ProtectedState run;
  const auto other = run.ramp("0 other", 1, 1);
  Doubles memory{1, 2, 3};
  run.state.bind("a", std::span(memory));
  run.service.snapshot();
  other.write()[0] = 2;
  run.state.remove("a");
  run.state.bind("a", std::span(memory).first(is_last_rank() ? 2 : 3));
  EXPECT_TRUE(all_throw(ErrorCode::size_mismatch, "array 'a'", [&] { run.service.rollback(); }));
  EXPECT_EQ(other.read()[0], 2);
}

TEST(References, AreCopiedOnlyToBeWritten) {
  ProtectedState run({.memory = {.depth = 3}});
  const auto array = run.ramp("a", 1 << 16, 0, by_reference);
  const double* address = array.read().data();
  for (int snapshot = 0; snapshot < 3; ++snapshot) run.service.snapshot();
  EXPECT_EQ(array.read().data(), address);
  EXPECT_EQ(run.state.memory_report().pool.used_bytes, 8U << 16);
  EXPECT_NE(array.write().data(), address);
  EXPECT_EQ(values_of(array), ramp_of(1 << 16, 0));
}

TEST(References, AStrayWriteIsCaughtAndAnIndependentCopyUsed) {
  ProtectedState run({.memory = {.depth = 3}});
  const auto array = run.ramp("a", 100, 0, by_reference);
  const auto independent = run.service.snapshot();
  const auto stale = array.write();
  run.service.snapshot();
  run.service.snapshot();
  if (is_last_rank()) stale[99] = -1;
  EXPECT_EQ(run.service.rollback(), independent);
  EXPECT_EQ(values_of(array), ramp_of(100, 0));
  EXPECT_EQ(run.service.statistics().damaged_snapshots, 2U);
}

TEST(References, AreCheckedAgainUnderAStricterName) {
  ProtectedState run;
  const auto loose = run.ramp("loose", 4, -1, {.flags = by_reference, .checks = finite});
  const auto strict = run.ramp("strict", 4, 1, {.flags = by_reference, .checks = positive});
  run.service.snapshot();
  run.state.swap(loose, strict);
  EXPECT_TRUE(
      all_throw(ErrorCode::check_failed, "strict[0] is -1", [&] { run.service.snapshot(); }));
}

// The kernel writes for us, so a protected page gives an error where we would get a signal.
bool can_write(const double* address) {
  std::array<int, 2> ends{};
  EXPECT_EQ(pipe(ends.data()), 0);
  EXPECT_EQ(write(ends[1], address, sizeof *address), 8);
  const bool could = read(ends[0], const_cast<double*>(address), sizeof *address) == 8;
  close(ends[0]);
  close(ends[1]);
  return could;
}

TEST(References, CanBeWriteProtected) {
  ProtectedState run({}, {.write_protect = true});
  const auto array = run.ramp("a", 700, 0, by_reference);
  const auto stale = array.write();
  run.service.snapshot();
  EXPECT_FALSE(can_write(&stale.front()));
  EXPECT_FALSE(can_write(&stale.back()));
  array.set_ghost_rows(2);
  EXPECT_TRUE(can_write(array.ghosts().data()));
  EXPECT_TRUE(can_write(array.write().data()));
}

TEST(Threads, FindTheFirstFaultAndRestoreExactly) {
  ProtectedState run({.memory = {.threads = 3}});
  const auto array = run.ramp("a", 700'001, 1, {.checks = finite});
  Doubles own = ramp_of(600'003, 2);
  run.state.bind("own", own);
  run.service.start();
  array.write()[650'000] = array.write()[123'456] = NAN;
  own.assign(5, 0);
  EXPECT_EQ(run.service.finish_step().value().fault.index, 123'456U);
  EXPECT_TRUE(values_of(array) == ramp_of(700'001, 1));
  EXPECT_TRUE(own == ramp_of(600'003, 2));
}

TEST(Streams, GrowSeekAndComeBackExactly) {
  ProtectedState run;
  std::string text;
  std::vector<std::byte> bytes;
  run.state.bind_stream(
      "text",
      [&](std::ostream& out) {
        out << "????" << text;
        out.seekp(0).write("head", 4);
      },
      [&](std::istream& in) {
        EXPECT_EQ(in.get(), 'h');
        std::getline(in.seekg(4), text = "");
      });
  run.state.bind_file(
      "bytes",
      [&](std::FILE* file) {
        if (!bytes.empty()) std::fwrite(bytes.data(), 1, bytes.size(), file);
      },
      [&](std::FILE* file) {
        std::fseek(file, 0, SEEK_END);
        bytes.resize(std::ftell(file));
        std::fseek(file, 0, SEEK_SET);
        EXPECT_EQ(bytes.empty() ? 0 : std::fread(bytes.data(), 1, bytes.size(), file),
                  bytes.size());
      });
  for (const std::size_t size : {0, 256, 300'000, 1}) {
    text.assign(size + rank(), 'x');
    bytes = random_bytes(size, rank());
    run.service.snapshot();
    text = "other";
    bytes.resize(17);
    run.service.rollback();
    EXPECT_EQ(text, std::string(size + rank(), 'x'));
    EXPECT_TRUE(bytes == random_bytes(size, rank()));
  }
}

TEST(Streams, AFailedLoadLeavesTheStateInvalidUntilTheNextRestore) {
  ProtectedState run;
  bool fails = false;
  const auto callback = [&](auto&) {
    if (fails && is_last_rank()) throw std::runtime_error("broken");
  };
  run.state.bind_stream("s", callback, callback);
  const auto saved = run.service.snapshot();
  fails = true;
  EXPECT_TRUE(
      all_throw(ErrorCode::callback_failed, "array 's': broken", [&] { run.service.snapshot(); }));
  EXPECT_TRUE(
      all_throw(ErrorCode::callback_failed, "array 's': broken", [&] { run.service.rollback(); }));
  fails = false;
  EXPECT_TRUE(all_throw(ErrorCode::state_invalid, "half-way", [&] { run.service.snapshot(); }));
  EXPECT_EQ(run.service.rollback(), saved);
  EXPECT_FALSE(run.service.finish_step());
}

}  // namespace
}  // namespace belay::test
