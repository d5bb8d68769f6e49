#include <cstdlib>
#include <new>

#include "apps/clamr_support.hpp"

namespace clamr::test {
namespace {

const std::string problem = "-n 24 -l 2 -t 60 ";

using Jumps = std::vector<std::pair<std::int64_t, std::int64_t>>;

Jumps jumps_of(const Report& report) {
  Jumps jumps;
  for (const belay::Fall& fall : report.rollbacks) {
    jumps.emplace_back(fall.failed_step, fall.restored.step);
  }
  return jumps;
}

std::string on_last_rank(const std::string& fault) {
  return " --inject " + fault + ":" + std::to_string(ranks() - 1);
}

// The run must end as one does on a single rank, with no snapshots and no faults.
Report expect_no_trace(const std::string& flags, const Jumps& jumps,
                       const std::string& base = problem) {
  const Report clean = run(base, MPI_COMM_SELF);
  Report report = run(base + flags);
  EXPECT_EQ(report.error.value_or(""), "");
  EXPECT_EQ(jumps_of(report), jumps) << flags;
  EXPECT_EQ(report.ending.value().digest, clean.ending.value().digest) << flags;
  EXPECT_EQ(report.ending.value().time, clean.ending.value().time);
  return report;
}

TEST(Recovery, SnapshotsChangeNothing) { expect_no_trace("-C 1 -b 3 --snapshot-threads 2", {}); }

TEST(Recovery, NanIsNamedAndLeavesNoTrace) {
  const Report report = expect_no_trace("-C 10" + on_last_rank("nan@37"), {{37, 30}});
  const belay::Fault& fault = report.rollbacks.at(0).fault;
  EXPECT_EQ(fault.array, "state/H");
  EXPECT_EQ(fault.rank, ranks() - 1);
}

TEST(Recovery, BitflipIsCaughtWhateverTheTolerance) {
  expect_no_trace("-C 10 -u 50" + on_last_rank("bitflip@30"), {{30, 20}});
}

TEST(Recovery, LeakIsOneInAMillionOfAllTheMass) {
  const Report caught = expect_no_trace("-C 1 -u 0.9e-4" + on_last_rank("mass@60"), {{60, 59}});
  EXPECT_EQ(caught.rollbacks.at(0).fault.check, "mass");
  const Report allowed = run(problem + "-C 1 -u 1.1e-4" + on_last_rank("mass@60"));
  EXPECT_EQ(jumps_of(allowed), Jumps{});
  EXPECT_NEAR(allowed.ending.value().mass / caught.ending.value().mass, 1 - 1e-6, 1e-12);
}

TEST(Recovery, DamagedNewestSnapshotIsSkipped) {
  expect_no_trace("-C 10" + on_last_rank("snapshot@33"), {});
  expect_no_trace("-C 10 --inject nan@35" + on_last_rank("snapshot@33"), {{35, 20}});
  expect_no_trace("-C 1 --inject nan@35" + on_last_rank("snapshot@35"), {{35, 33}});
}

TEST(Recovery, SeveralFaultsAreEachTakenBack) {
  expect_no_trace("-C 7 --inject nan@1 --inject mass@20 --inject bitflip@50 --inject nan@0",
                  {{1, 0}, {20, 14}, {50, 49}});
}

TEST(Recovery, FaultForARankWithoutCellsStrikesAnother) {
  expect_no_trace("-C 2 --inject bitflip@3" + on_last_rank("nan@5"), {{3, 2}, {5, 4}},
                  "-n 1 -l 0 -t 6 ");
}

TEST(Recovery, UnstableRunHalvesItsCourantNumberAndEndsSane) {
  for (const std::string every : {"1", "20"}) {
    const std::string flags = "-n 32 -l 2 --end-time 0.5 -C " + every;
    const Report report = run(flags + " --cfl 4");
    ASSERT_EQ(report.error.value_or(""), "");
    const Ending& ending = report.ending.value();
    ASSERT_GE(report.rollbacks.size(), 3);
    EXPECT_EQ(report.rollbacks[0].attempt, 1);
    EXPECT_EQ(report.rollbacks[1].attempt, 2);
    EXPECT_EQ(ending.time, 0.5);
    EXPECT_EQ(ending.cfl, 1);
    const Ending stable = run(flags).ending.value();
    EXPECT_NEAR(ending.mass / stable.mass, 1, 1e-12);
    EXPECT_NEAR(static_cast<double>(ending.cells) / stable.cells, 1, 0.1);
    EXPECT_EQ(ending.digest, run(flags + " --cfl 4", MPI_COMM_SELF).ending.value().digest);
  }
}

TEST(Recovery, FallWithoutSnapshotsIsAnError) {
  const Report report = run(problem + on_last_rank("nan@5"));
  EXPECT_NE(report.error.value_or("").find("state/H"), std::string::npos);
  EXPECT_EQ(report.ending.value().step, 5);
}

TEST(Recovery, HopelessRunGivesUp) {
  const Report report = run(problem + "-C 1 --cfl 1e300");
  EXPECT_TRUE(report.error.has_value());
  EXPECT_EQ(report.rollbacks.size(), belay::RecoveryOptions{}.attempts);
}

class FailingAllocator final : public belay::Allocator {
 public:
  explicit FailingAllocator(int successes) : successes_(successes) {}
  void* allocate(std::size_t bytes, std::size_t alignment) override {
    if (successes_-- <= 0) throw std::bad_alloc();
    return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
  }
  void deallocate(void* memory, std::size_t, std::size_t) noexcept override { std::free(memory); }

 private:
  int successes_;
};

TEST(Recovery, MemoryRunningOutOnOneRankAtAnyPointEndsTheRunOnAll) {
  const Team team(MPI_COMM_WORLD);
  const Settings settings = settings_of("-n 16 -l 2 -t 12 -i 0 -C 2 --inject nan@7");
  int successes = 0;
  for (;; ++successes) {
    belay::RegistryOptions options;
    if (is_last_rank()) options.allocator = std::make_shared<FailingAllocator>(successes);
    const std::string error = simulate(team, settings, options).error.value_or("");
    const std::size_t hash = std::hash<std::string>{}(error);
    ASSERT_EQ(team.gather(hash), std::vector(ranks(), hash));
    if (error.empty()) break;
    ASSERT_NE(error.find("cannot allocate"), std::string::npos) << error;
    ASSERT_LT(successes, 1000);
  }
  EXPECT_GT(successes, 12);
}

}  // namespace
}  // namespace clamr::test
