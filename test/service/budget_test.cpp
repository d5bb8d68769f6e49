#include <hdf5.h>

#include <bit>
#include <cmath>

#include "belay/low_level.hpp"
#include "io/node_memory.hpp"
#include "support/disk_fixture.hpp"
#include "support/patch_owner.hpp"

namespace belay::test {
namespace {

constexpr std::uint64_t budget_rows = 1 << 17;
constexpr std::uint64_t raw_bytes = budget_rows * sizeof(double);

// Measures the peak outside belay's own books.
class PeakAllocator final : public Allocator {
 public:
  void* allocate(std::size_t bytes, std::size_t alignment) override {
    peak = std::max(peak, out += bytes);
    return ::operator new(bytes, std::align_val_t{alignment});
  }
  void deallocate(void* memory, std::size_t bytes, std::size_t alignment) noexcept override {
    out -= bytes;
    ::operator delete(memory, std::align_val_t{alignment});
  }

  std::uint64_t out = 0;
  std::uint64_t peak = 0;
};

// The application owns its array, so the allocator serves only snapshots.
struct BudgetRun {
  explicit BudgetRun(const Options& options, bool is_noise = false)
      : noisy(is_noise), run(options, {.allocator = allocator}) {
    run.state.bind("u", values);
  }
  [[nodiscard]] std::vector<double> values_at(std::int64_t step) const {
    if (!noisy) return ramp_of(budget_rows, static_cast<double>(step));
    std::vector<double> noise(budget_rows);
    std::ranges::copy(random_bytes(raw_bytes, step),
                      std::as_writable_bytes(std::span(noise)).begin());
    return noise;
  }
  void run_to(std::int64_t last) {
    while (run.service.step() < last) {
      values = values_at(run.service.step() + 1);
      ASSERT_FALSE(run.service.finish_step());
    }
  }
  [[nodiscard]] bool is_at(std::int64_t step) const {
    return std::memcmp(values.data(), values_at(step).data(), raw_bytes) == 0;
  }

  bool noisy;
  std::shared_ptr<PeakAllocator> allocator = std::make_shared<PeakAllocator>();
  std::vector<double> values = values_at(0);
  ProtectedState run;
};

std::vector<std::int64_t> ages_in(const Service& service) {
  std::vector<std::int64_t> ages;
  for (const SnapshotCopy& copy : service.snapshots()) ages.push_back(service.step() - copy.step);
  return ages;
}

TEST(Budget, OlderSnapshotsAreCompressedAndEachRestores) {
  for (const Compression method : {Compression::lz4, Compression::zstd}) {
    BudgetRun job({.memory = {.depth = 100, .budget = 3 * raw_bytes, .compression = method}});
    job.run.service.start();
    job.run_to(30);
    const auto copies = job.run.service.snapshots();
    EXPECT_GE(copies.size(), 8U);
    for (const SnapshotCopy& copy : copies) {
      EXPECT_EQ(job.run.service.rollback(copy.id).step, copy.step);
      EXPECT_TRUE(job.is_at(copy.step));
    }
    EXPECT_LE(job.allocator->peak, 3 * raw_bytes);
  }
}

TEST(Budget, OneArrayIsReadFromACompressedSnapshotWithoutTheOthers) {
  BudgetRun job({.memory = {.depth = 5, .budget = 3 * raw_bytes}});
  std::vector<double> small = ramp_of(1000, 7);
  job.run.state.bind("small", small);
  job.run.service.start();
  job.run_to(4);
  const std::uint64_t oldest = job.run.service.snapshots().back().id;
  const auto read = [&](const char* array, std::vector<double>& values) {
    std::ranges::fill(values, -1);
    read_from_snapshot(job.run.service, oldest, array, std::as_writable_bytes(std::span(values)));
  };
  job.run.service.rollback();  // Ends the compressing, which takes memory too.
  // Leaves the pool no idle buffer in which "u" could be unpacked unseen.
  for (const char* name : {"a", "b", "c"}) job.run.state.allocate<double>(name, budget_rows);
  const std::uint64_t before = job.allocator->peak = job.allocator->out;
  read("small", small);
  EXPECT_EQ(small, ramp_of(1000, 7));
  EXPECT_LT(job.allocator->peak - before, raw_bytes / 2);
  read("u", job.values);
  EXPECT_TRUE(job.is_at(0));
  EXPECT_GT(job.allocator->peak - before, raw_bytes / 2) << "it was not compressed";
}

TEST(Budget, TheRankWithTheLeastRoomDecidesForAll) {
  BudgetRun job({.memory = {.depth = 100, .budget = 4 * raw_bytes}}, is_last_rank());
  job.run.service.start();
  job.run_to(12);
  const auto ages = ages_in(job.run.service);
  EXPECT_EQ(ages, (std::vector<std::int64_t>{0, 1, 2}));
  job.run.service.rollback(job.run.service.snapshots().back().id);
  EXPECT_TRUE(job.is_at(12 - ages.back()));
  EXPECT_LE(job.allocator->peak, 4 * raw_bytes);
}

TEST(Budget, CountsWhatASaveStillHolds) {
  const TempDir folder;
  BudgetRun job(
      {.memory = {.budget = 2 * raw_bytes}, .disk = {.every = 3, .directory = folder.path()}});
  job.run.service.start();
  job.run_to(11);
  job.run.service.rollback();
  EXPECT_TRUE(job.is_at(11));
  EXPECT_LE(job.allocator->peak, 2 * raw_bytes);
}

TEST(Budget, TooSmallForASnapshotAndItsSuccessorIsAnErrorThatLosesNothing) {
  BudgetRun small({.memory = {.budget = (2 * raw_bytes) - 1}});
  EXPECT_TRUE(all_throw(ErrorCode::limit_exceeded, "its successor need 2.00 MiB (2097152 bytes)",
                        [&] { small.run.service.start(); }));

  BudgetRun job({.memory = {.depth = 5, .budget = 4 * raw_bytes}});
  job.run.service.start();
  job.run_to(4);
  if (is_last_rank()) job.values.resize(3 * budget_rows);
  EXPECT_TRUE(all_throw(ErrorCode::limit_exceeded, "memory.budget is too small",
                        [&] { job.run.service.snapshot(); }));
  EXPECT_EQ(job.run.service.snapshots().size(), 5U);

  job.values.resize(budget_rows);
  job.run.state.bind_stream(
      "log", [](std::ostream& out) { out << std::string(5 * raw_bytes, 'x'); },
      [](std::istream&) {});
  EXPECT_TRUE(all_throw(ErrorCode::limit_exceeded, "memory.budget is too small",
                        [&] { job.run.service.snapshot(); }));
  EXPECT_EQ(job.run.service.rollback().step, 4);
  EXPECT_LE(job.allocator->peak, 4 * raw_bytes);
}

TEST(Budget, CoversPatchesAndArraysHeldByReference) {
  constexpr std::uint64_t budget = 7 * raw_bytes;
  ProtectedState run({.memory = {.depth = 12, .budget = budget}});
  const auto mesh = run.ramp("mesh", budget_rows, 0, by_reference);
  PatchOwner code(run.state, "u");
  std::vector<PatchOwner::Values> history;
  for (int step = 0; step < 12; ++step) {
    for (int key = 0; key < (step == 0 ? 16 : 12); ++key)
      code.set((16 * rank()) + key, {64, 128}, step, step + 1);
    if (step % 3 == 0)
      std::ranges::copy(ramp_of(budget_rows, step), mesh.overwrite(budget_rows).begin());
    history.push_back(code.values());
    run.service.snapshot({.step = step});
  }
  const auto copies = run.service.snapshots();
  EXPECT_EQ(copies.size(), 12U);
  for (const int back : {1, 5, 11}) {
    const auto step = static_cast<int>(run.service.rollback(copies.at(back).id).step);
    EXPECT_TRUE(code.values() == history[step]);
    EXPECT_TRUE(values_of(mesh) == ramp_of(budget_rows, step - (step % 3)));
  }
  EXPECT_LE(run.state.memory_report().pool.peak_snapshot_bytes, budget);
}

TEST(Budget, ABufferThatTheApplicationUsesAgainNoLongerCounts) {
  ProtectedState run({.memory = {.budget = 2 * raw_bytes}});
  const auto now = run.ramp("now", budget_rows, 0, by_reference);
  const auto next = run.ramp("next", budget_rows, 0, scratch);
  run.service.start();
  // A refused snapshot has held each of the two buffers in turn.
  run.service.add_check("never", [] { return false; });
  for (int time = 0; time < 3; ++time) {
    std::ignore = next.overwrite(budget_rows);
    run.state.swap(now, next);
    std::ignore = next.overwrite(budget_rows);
    EXPECT_TRUE(all_throw(ErrorCode::check_failed, "never", [&] { run.service.snapshot(); }));
  }
  EXPECT_LE(run.state.memory_report().pool.peak_snapshot_bytes, 2 * raw_bytes);
}

TEST(Budget, ABufferThatOnlyTheApplicationHoldsTakesNoRoomFromASnapshot) {
  ProtectedState run({.memory = {.budget = 2 * raw_bytes}});
  const auto now = run.ramp("now", budget_rows, 0, by_reference);
  const auto retired = run.ramp("retired", budget_rows, 0, scratch);
  run.service.start();
  run.state.swap(now, retired);
  run.service.snapshot({.step = 1});
  std::ranges::copy(ramp_of(budget_rows, 2), now.overwrite(budget_rows).begin());
  run.service.snapshot({.step = 2});
  EXPECT_EQ(ages_in(run.service), (std::vector<std::int64_t>{0, 1}));
}

TEST(Budget, ABufferThatOnlyTheApplicationHoldsTakesNoRoomFromARollback) {
  constexpr std::uint64_t budget = 11 * raw_bytes / 4;
  ProtectedState run({.memory = {.depth = 5, .budget = budget}});
  const auto now = run.ramp("now", budget_rows, 0, by_reference);
  const auto next = run.ramp("next", budget_rows, 2, scratch);
  bool is_good = true;
  run.service.add_check("good", [&] { return is_good; });
  const SnapshotInfo first = run.service.snapshot({.step = 0});
  std::ranges::copy(ramp_of(budget_rows, 1), now.overwrite(budget_rows).begin());
  run.service.snapshot({.step = 1});
  run.state.swap(now, next);
  is_good = false;
  EXPECT_TRUE(all_throw(ErrorCode::check_failed, "good", [&] { run.service.snapshot(); }));
  EXPECT_EQ(run.service.rollback(first.id).step, 0);
  EXPECT_TRUE(values_of(now) == ramp_of(budget_rows, 0));
  EXPECT_LE(run.state.memory_report().pool.peak_snapshot_bytes, budget);
}

TEST(Budget, FourRawSnapshotsOfARealStateHoldTen) {
  const auto path = reference_data("clamr/n512-l3-cycle06000.h5");
  if (!path) GTEST_SKIP() << "BELAY_REFERENCE_DATA is not set";
  std::map<std::string, std::vector<double>> fields{{"H", {}}, {"U", {}}, {"V", {}}};
  std::map<std::string, std::vector<int>> mesh{{"i", {}}, {"j", {}}, {"level", {}}};
  const auto allocator = std::make_shared<PeakAllocator>();
  Registry state({.allocator = allocator});
  std::uint64_t raw = 0;
  const hid_t file = H5Fopen(path->c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  const auto load = [&](const std::string& name, auto& values, hid_t type) {
    const hid_t dataset = H5Dopen2(file, name.c_str(), H5P_DEFAULT);
    const hid_t space = H5Dget_space(dataset);
    values.resize(H5Sget_simple_extent_npoints(space));
    EXPECT_GE(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), 0);
    H5Sclose(space);
    H5Dclose(dataset);
    raw += state.bind(name, values).read_bytes().size();
  };
  for (auto& [name, values] : fields) load(name, values, H5T_NATIVE_DOUBLE);
  for (auto& [name, values] : mesh) load(name, values, H5T_NATIVE_INT);
  H5Fclose(file);

  const auto saved = fields;
  Service service(MPI_COMM_WORLD, state, {.memory = {.depth = 100, .budget = 4 * raw}});
  service.start();
  std::size_t fewest = SIZE_MAX;
  while (service.step() < 30) {
    fields["H"][0] = static_cast<double>(service.step() + 1);
    ASSERT_FALSE(service.finish_step());
    if (service.step() >= 10) fewest = std::min(fewest, service.snapshots().size());
  }
  EXPECT_GE(fewest, 10U);
  const SnapshotCopy oldest = service.rollback(service.snapshots().back().id);
  EXPECT_EQ(std::exchange(fields["H"][0], saved.at("H")[0]), oldest.step);
  EXPECT_TRUE(fields == saved);
  EXPECT_LE(allocator->peak, 4 * raw);
  RecordProperty("held", fmt::format("{} to {}", fewest, 31 - oldest.step));
  RecordProperty("peak_in_raw_snapshots", fmt::format("{:.2f}", 1.0 * allocator->peak / raw));
  service.close();
}

TEST(Budget, AShareOfTheNodeIsSplitAmongItsRanksAndHeedsTheControlGroup) {
  const std::uint64_t node = detail::node_memory_bytes();
  const detail::Comm world(MPI_COMM_WORLD);
  EXPECT_EQ(detail::budget_of_rank(world, {.budget_share = 0.5}), node / 2 / ranks());
  EXPECT_EQ(detail::budget_of_rank(world, {.budget = 77, .budget_share = 0.5}), 77U);

  const TempDir folder;
  const auto root = folder / std::to_string(rank());
  std::filesystem::create_directories(root / "proc/self");
  std::filesystem::create_directories(root / "sys/fs/cgroup/job/step");
  write_file(root / "proc/self/cgroup", "0::/job/step\n");
  write_file(root / "sys/fs/cgroup/job/step/memory.max", "max\n");
  write_file(root / "sys/fs/cgroup/job/memory.max", "123456\n");
  EXPECT_EQ(detail::node_memory_bytes(root), 123456U);
}

TEST(Budget, SpareMemoryIsWhatTheTightestGroupLeavesBesideItsCaches) {
  constexpr std::uint64_t mebibyte = 1U << 20U;
  const TempDir folder;
  const auto root = folder / std::to_string(rank());
  const auto put = [&](const std::string& file, const std::string& key, std::uint64_t mebibytes) {
    std::filesystem::create_directories((root / file).parent_path());
    write_file(root / file, key + std::to_string(mebibytes * mebibyte) + "\n");
  };
  EXPECT_EQ(detail::spare_memory_bytes(root), UINT64_MAX);

  put("sys/fs/cgroup/job/memory.max", "", 200);
  put("sys/fs/cgroup/job/memory.current", "", 190);
  put("sys/fs/cgroup/job/memory.stat", "shmem 99999999\ninactive_file ", 50);
  std::filesystem::create_directories(root / "proc/self");
  write_file(root / "proc/self/cgroup", "0::/job/step\n");
  EXPECT_EQ(detail::spare_memory_bytes(root), (200 - 190 + 50 - 8) * mebibyte);

  put("sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", "", 100);
  put("sys/fs/cgroup/memory/slurm/memory.usage_in_bytes", "", 99);
  write_file(root / "proc/self/cgroup", "7:cpu:/\n4:memory:/slurm/job\n0::/job/step\n");
  EXPECT_EQ(detail::spare_memory_bytes(root), 0U);
}

TEST(Thinning, KeepsSnapshotsFromOneTwoFourAndEightIntervalsAgo) {
  ProtectedState run({.memory = {.depth = 6, .thinning = true}});
  run.ramp("u", 1, 0);
  run.service.start();
  while (run.service.step() < 128) {
    ASSERT_FALSE(run.service.finish_step());
    if (run.service.step() < 32) continue;
    const auto ages = ages_in(run.service);
    ASSERT_EQ(ages.size(), 6U);
    EXPECT_GE(ages.back(), 16);
    for (std::size_t at = 0; at < ages.size(); ++at) EXPECT_LT(ages[at], 1 << at);
  }
  EXPECT_EQ(ages_in(run.service), (std::vector<std::int64_t>{0, 1, 2, 4, 8, 16}));
}

TEST(Thinning, CatchesAnInstabilityThatGrewSlowly) {
  for (const bool thinning : {true, false}) {
    ProtectedState run({.memory = {.depth = 7, .budget = 3 * raw_bytes, .thinning = thinning},
                        .recovery = {.attempts_per_snapshot = 1}});
    run.ramp("ballast", budget_rows, 0);
    double noise = 0;
    run.state.bind("noise", noise, {.checks = within(0, 1 << 20)});
    run.service.start();
    bool is_careful = false;
    const auto simulate = [&] {
      while (run.service.step() < 90) {
        noise = run.service.step() == 50 && !is_careful ? 1 : 2 * noise;
        if (run.service.finish_step()) is_careful = true;
      }
    };
    if (thinning) {
      simulate();
      EXPECT_EQ(noise, 0);
    } else {
      EXPECT_TRUE(all_throw(ErrorCode::gave_up, "noise", simulate));
    }
  }
}

}  // namespace
}  // namespace belay::test
