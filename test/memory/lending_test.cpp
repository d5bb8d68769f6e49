#include <cmath>

#include "support/disk_fixture.hpp"

namespace belay::test {
namespace {

using Values = std::vector<double>;
constexpr std::size_t side = 200;

// A code that keeps two time levels, each of which is an array and a box with ghost cells.
struct TwoTimeLevels : ProtectedState {
  explicit TwoTimeLevels(const Options& options, bool takes_back = true) : ProtectedState(options) {
    state.bind("level/array", now, {.checks = finite});
    state.bind_field<double>(
        "level/field", {.domain = {(side - 2) * ranks(), side - 2}}, [this](auto& boxes) {
          boxes.add(box(now->data(), {(side - 2) * rank(), 0}, {side - 2, side - 2}, 1));
        });
    for (const char* name : {"level/array", "level/field"})
      takes_back ? state.lend(name, now, old) : state.lend(name, [this] { return now; });
  }

  void advance(double change = 1) {
    now.swap(old);
    if (state.is_lent(now.get())) {
      now = std::make_shared<Values>(old->size());
      ++renewals;
    }
    std::ranges::transform(*old, now->begin(), [&](double value) { return value + change; });
  }
  [[nodiscard]] bool is_at(double step) const { return *now == ramp_of(side * side, step); }

  std::shared_ptr<Values> now = std::make_shared<Values>(ramp_of(side * side, 0));
  std::shared_ptr<Values> old = std::make_shared<Values>(side * side);
  int renewals = 0;
};

TEST(Lending, AtDepthOneRollsBackWithNoCopyAndUnderFivePercentMoreMemory) {
  TwoTimeLevels run({.memory = {.depth = 1}});
  run.service.start();
  for (int step = 1; step <= 4; ++step) {
    const Values* const good = run.now.get();
    for (int attempt = 1; attempt <= 2; ++attempt) {
      run.advance(is_last_rank() ? NAN : 1);
      EXPECT_EQ(run.service.finish_step().value().attempt, attempt);
      EXPECT_EQ(run.now.get(), good);
    }
    run.advance();
    ASSERT_FALSE(run.service.finish_step());
    EXPECT_TRUE(run.is_at(step));
  }
  EXPECT_EQ(run.renewals, 0);
  EXPECT_LT(run.state.memory_report().pool.peak_bytes, 0.05 * side * side * sizeof(double));
}

TEST(Lending, KeepsMemoryAliveForAsLongAsTheRingReaches) {
  for (const bool takes_back : {true, false}) {
    TwoTimeLevels run({.memory = {.depth = 3}}, takes_back);
    run.service.start();
    const std::weak_ptr<Values> first = run.now;
    for (int step = 1; step <= 4; ++step) {
      run.advance();
      ASSERT_FALSE(run.service.finish_step());
      EXPECT_EQ(first.expired(), step >= 3);
    }
    run.service.rollback(run.service.snapshots().back().id);
    EXPECT_TRUE(run.is_at(2));
    run.advance();
    run.advance(NAN);
    run.service.rollback();
    EXPECT_TRUE(run.is_at(2));
  }
}

TEST(Lending, ABrokenLoanIsFoundByItsChecksum) {
  for (const char* removed : {"level/array", "level/field"}) {
    TwoTimeLevels run({});
    run.state.remove(removed);
    run.service.start();
    run.advance();
    ASSERT_FALSE(run.service.finish_step());
    if (is_last_rank()) (*run.now)[side + 5] = 0;
    EXPECT_EQ(run.service.rollback().step, 0);
    EXPECT_TRUE(run.is_at(0));
    EXPECT_TRUE(run.has_warned("has changed since it was saved"));
  }
}

TEST(Lending, ServesGroupsAndTheReplayCheck) {
  TwoTimeLevels run({.memory = {.depth = 1, .budget = 20'000}});
  run.service.start();
  EXPECT_FALSE(run.service.check_replay([&] { run.advance(); }));
  EXPECT_EQ(run.renewals, 0);
  ASSERT_FALSE(run.service.finish_step());
  run.advance();
  ASSERT_FALSE(run.service.snapshot_group("level"));
  const Values* const saved = run.now.get();
  run.advance(NAN);
  run.service.rollback_group("level");
  EXPECT_TRUE(run.now.get() == saved && run.is_at(2) && run.state.is_lent(saved));
  run.service.drop_group("level");
  EXPECT_FALSE(run.state.is_lent(saved));
}

TEST(Lending, IsOnlyForBoundMemoryThatStaysAsItIs) {
  Registry state;
  double remedy = 0;
  state.allocate<double>("owned", 1);
  state.bind("remedy", remedy, kept);
  const auto keeper = [] { return nullptr; };
  EXPECT_TRUE(
      throws(ErrorCode::invalid_argument, "by_reference", [&] { state.lend("owned", keeper); }));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "kept", [&] { state.lend("remedy", keeper); }));
  EXPECT_TRUE(throws(ErrorCode::unknown_name, "nothing", [&] { state.lend("nothing", keeper); }));
}

class LendingOnDisk : public OnDisk {};
INSTANTIATE_TEST_SUITE_P(, LendingOnDisk, both_formats);

TEST_P(LendingOnDisk, ASaveInTheBackgroundHoldsItsLoan) {
  const TempDir nodes;
  Options how = options(2);
  how.memory.depth = 1;
  how.node = {.every = 3, .directory = nodes.path()};
  TwoTimeLevels run(how);
  run.service.start();
  for (int step = 1; step <= 7; ++step) {
    run.advance();
    ASSERT_FALSE(run.service.finish_step());
  }
  run.service.wait();
  run.advance();
  EXPECT_EQ(run.service.rollback(run.service.last_saved(Level::node)->id).level, Level::node);
  EXPECT_TRUE(run.is_at(6));
  run.advance();
  run.service.restart(file(4));
  EXPECT_TRUE(run.is_at(4));
}

TEST(GroupOnly, IsSavedByItsGroupAndByNothingElse) {
  const TempDir folder;
  ProtectedState run({.disk = {.every = 1, .directory = folder.path()}});
  const auto flux = run.ramp("level/flux", 3, 1, {.flags = group_only, .checks = finite});
  const auto work = run.ramp("level/work", 3, 1, scratch);
  run.ramp("level/u", 3, 1);
  run.service.start();
  ASSERT_FALSE(run.service.snapshot_group("level"));
  flux.write()[0] = work.write()[0] = NAN;
  EXPECT_EQ(run.service.check_group("level").value().array, "level/flux");
  EXPECT_FALSE(run.service.check());
  run.service.rollback_group("level");
  EXPECT_TRUE(flux.read()[0] == 1 && std::isnan(work.read()[0]));
  flux.write()[0] = 5;
  run.service.restart(folder.path(), [&](Checkpoint& checkpoint) {
    EXPECT_EQ(checkpoint.contents().arrays.size(), 1U);
    checkpoint.restore(run.state);
  });
  EXPECT_EQ(flux.read()[0], 5);
}

TEST(OnRollback, RebuildsAMeshBetweenTheArraysAndTheFields) {
  ProtectedState run;
  std::int64_t width = 2;
  run.state.bind("width", width);
  std::vector<double> cells(2, 1);
  run.state.bind_field<double>(
      "u", {.domain = 100, .has_gaps = true},
      [&](auto& boxes) { boxes.add(box(cells.data(), rank() * std::ssize(cells), cells.size())); },
      [](auto) {});
  bool fails = false;
  run.service.on_rollback([&] {
    MPI_Barrier(MPI_COMM_WORLD);
    cells.assign(width, 0);
    if (fails && is_last_rank()) throw std::runtime_error("no mesh");
  });
  run.service.start();
  cells.resize(width = 5);
  fails = true;
  EXPECT_TRUE(all_throw(ErrorCode::callback_failed, "no mesh", [&] { run.service.rollback(); }));
  fails = false;
  run.service.rollback();
  EXPECT_EQ(cells, std::vector<double>(2, 1));
}

}  // namespace
}  // namespace belay::test
