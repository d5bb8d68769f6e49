#include <cmath>

#include "belay/fault_injection.hpp"
#include "device/device_fixture.hpp"
#include "service/engine.hpp"

namespace belay::test {
namespace {

using Doubles = std::vector<double>;
constexpr std::size_t rows = 16'384;
constexpr std::uint64_t array_bytes = rows * sizeof(double);

class DeviceLevels : public OnDevice {};
BELAY_ON_BOTH_DEVICES(DeviceLevels);

// A device array and a host array, which count up from the step.
struct Solver : DeviceState {
  Solver(const std::shared_ptr<detail::Device>& gpu, const Options& options, Flags how = {})
      : DeviceState(gpu, options),
        depth(make("depth", ramp_of(rows, 0), {.flags = how, .checks = finite})),
        clock(ramp("clock", 1, 0)) {}

  std::optional<Fall> step(bool good = true) {
    const auto next = static_cast<double>(service.step() + 1);
    put(depth.overwrite(rows), ramp_of(rows, good || !is_last_rank() ? next : NAN));
    clock.write()[0] = next;
    return service.finish_step();
  }
  void run_to(std::int64_t last) {
    while (service.step() < last) ASSERT_FALSE(step());
  }
  [[nodiscard]] bool is_at(double at) const {
    return get(depth) == ramp_of(rows, at) && clock.read()[0] == at;
  }
  [[nodiscard]] std::string held() const {
    std::string text;
    for (const auto& copy : service.snapshots())
      text += fmt::format("{} {}, ", to_string(copy.level), copy.step);
    return text;
  }

  Array<double> depth;
  Array<double> clock;
};

TEST_P(DeviceLevels, RollBackAcrossARegrid) {
  for (const Flags how : {Flags{}, by_reference}) {
    Solver run(gpu, {}, how);
    const auto vanishes = run.make("vanishes", ramp_of(5, 1), how);
    const auto hints = run.make("hints", ramp_of(5, 1), zeroed);
    const auto remedy = run.make("remedy", ramp_of(1, 1), kept);
    run.service.start();
    run.run_to(3);
    run.state.remove(vanishes);
    hints.resize(700);
    run.put(remedy.write(), {0.5});
    const auto appears = run.make("appears", ramp_of(9, 1));
    const Fall fall = run.step(false).value();
    EXPECT_EQ(fall.restored.level, Level::device);
    EXPECT_EQ(fall.fault.reason, fmt::format("depth[0] is NaN (on rank {})", ranks() - 1));
    EXPECT_TRUE(run.is_at(3));
    EXPECT_EQ(run.get(vanishes), ramp_of(5, 1));
    EXPECT_EQ(run.get(hints), Doubles(5, 0));
    EXPECT_EQ(run.get(remedy), Doubles{0.5});
    EXPECT_FALSE(appears.exists());
  }
}

TEST_P(DeviceLevels, ADamagedDeviceRingFallsBackOnTheSpill) {
  Solver run(gpu, {.device = {.depth = 1}, .memory = {.every = 4}});
  run.service.start();
  run.service.wait();
  run.run_to(5);
  if (is_last_rank()) damage_newest_snapshot(run.service);
  EXPECT_EQ(run.step(false).value().restored.level, Level::memory);
  EXPECT_TRUE(run.is_at(4)) << "though the array was overwritten while it spilled";
  EXPECT_TRUE(run.has_warned("the device snapshot of step 5"));

  // The host's copy is checked against the checksum that the kernel took.
  if (is_last_rank()) damage_newest_snapshot(run.service);
  run.service.rollback();
  EXPECT_TRUE(run.is_at(0));
}

TEST_P(DeviceLevels, TheReplayCheckSeesDeviceArraysAndSpillsCountAsBackground) {
  DeviceState run(gpu, {.device = {.every = automatic}});
  const auto array = run.make("a", ramp_of(20'000, 0), {.flags = by_reference});
  run.service.start();
  double unregistered = 0;
  const auto step = [&](double added) {
    std::vector<double> values = run.get(array);
    values[15'000] += added;
    run.put(array.write(), values);
  };
  EXPECT_FALSE(run.service.check_replay([&] { step(1); }));
  EXPECT_EQ(run.get(array)[15'000], 15'001);
  EXPECT_EQ(run.service.check_replay([&] { step(++unregistered); }).value().index, 15'000);
  ASSERT_FALSE(run.service.finish_step());
  run.service.wait();
  EXPECT_GT(run.service.interval(Level::device).steps(), 0);
  EXPECT_GT(run.service.statistics()[Level::memory].background_seconds, 0);
}

TEST_P(DeviceLevels, TheRingShrinksToItsBudgetAndThenOverflows) {
  Options options{.device = {.depth = 5, .budget = 3 * array_bytes}, .memory = {.every = never}};
  {
    Solver run(gpu, options);
    run.service.start();
    run.run_to(9);
    EXPECT_EQ(run.held(), "device 9, device 8, ");
    EXPECT_LT(run.state.memory_report().device_pool.peak_bytes, (4 * array_bytes) + 4096);
    EXPECT_EQ(run.warnings, "");
  }
  options.device.budget = array_bytes - 1;
  for (const Flags how : {Flags{}, by_reference}) {
    Solver run(gpu, options, how);
    run.service.start();
    run.run_to(3);
    EXPECT_EQ(run.held(), "memory 3, memory 2, ");
    EXPECT_TRUE(run.has_warned("went to the host, because device.budget"));
    EXPECT_EQ(run.step(false).value().restored.level, Level::memory);
    EXPECT_TRUE(run.is_at(3));
    EXPECT_LT(run.state.memory_report().device_pool.peak_bytes, array_bytes + 4096);
  }
}

TEST_P(DeviceLevels, CheckpointsGoBetweenTheGpuAndTheHost) {
  // More than the pinned buffers hold at once, on one rank only.
  const Doubles values = ramp_of(rank() == 0 ? 4'500'000 : 7, rank());
  for (const FileFormat format : {FileFormat::mpiio, FileFormat::hdf5}) {
    const TempDir folder;
    const Options options{.device = {.every = never},
                          .memory = {.every = never},
                          .disk = {.directory = folder.path(), .format = format}};
    {
      DeviceState run(gpu, options);
      const auto array = run.make("a", values);
      run.service.snapshot({.step = 1, .level = Level::disk});
      run.put(array.write(), {-1, -1});
      run.service.wait();
      EXPECT_LT(run.state.memory_report().pinned_pool.peak_bytes, 2U << 20);
    }
    {
      ProtectedState run(options);
      run.service.resume({.extra = RestoreOptions::Extra::adopt});
      EXPECT_TRUE(values_of(run.state.get<double>("a")) == values);
      run.service.snapshot({.step = 2, .level = Level::disk});
    }
    DeviceState run(gpu, options);
    const auto array = run.make("a", Doubles{});
    EXPECT_EQ(run.service.resume().value().step, 2);
    EXPECT_TRUE(run.get(array) == values);
    EXPECT_LE(run.state.memory_report().pinned_pool.peak_bytes, 33U << 20);
    EXPECT_EQ(run.state.memory_report().pool.peak_bytes, 0U);
  }
}

// What only the stand-in can show.
class Delayed : public testing::Test {
 protected:
  std::shared_ptr<DelayedDevice> gpu = std::make_shared<DelayedDevice>();
};

TEST_F(Delayed, AStepIsOneKernelAndWaitsForNoOtherStream) {
  Solver run(gpu, {});
  for (int array = 0; array < 200; ++array)
    run.make(std::to_string(array), ramp_of(array, 0), {.checks = finite});
  run.service.start();
  run.run_to(12);
  DeviceStream other = gpu->make_stream();
  gpu->enqueue(other, [] {});
  gpu->batches = 0;
  const auto allocations = run.state.memory_report().device_pool.allocations;
  run.run_to(16);
  EXPECT_EQ(gpu->batches, 4U);
  EXPECT_EQ(gpu->pending(other), 1U);
  EXPECT_EQ(run.state.memory_report().device_pool.allocations, allocations);
}

TEST_F(Delayed, TheSolverNeverWaitsForASpill) {
  if (is_last_rank()) gpu->polls_until_done = INT64_MAX;
  Solver run(gpu, {.memory = {.every = 2}});
  run.service.start();
  run.run_to(6);
  EXPECT_EQ(run.held(), "device 6, device 5, ");
  gpu->polls_until_done = 1;
  while (detail::Engine::of(run.service).levels.rings().is_copying()) std::this_thread::yield();
  run.run_to(8);
  run.service.wait();
  EXPECT_EQ(run.held(), "device 8, memory 8, device 7, memory 0, ");
  run.service.rollback(run.service.snapshots().back().id);
  EXPECT_TRUE(run.is_at(0));
}

TEST_F(Delayed, ASpillNeitherHoldsUpTheSolversDownloadsNorPinsOnItsThread) {
  for (const Interval on_device_too : {Interval(1), never}) {
    DeviceState run(gpu, {.device = {.every = on_device_too}});
    const auto large = run.state.allocate<double>("large", 2 << 20, on_device);
    run.service.start();
    run.service.wait();
    EXPECT_EQ(run.service.last_saved(Level::memory).value().step, 0);
    EXPECT_LE(gpu->most_queued_download_bytes, large.read().size_bytes() / 4);
    EXPECT_LT(gpu->bytes_pinned_by_solver, 100'000U);
  }
}

TEST_F(Delayed, ARollbackDropsTheSpillThatItAbandons) {
  gpu->polls_until_done = INT64_MAX;
  Solver run(gpu, {.memory = {.every = 2}});
  run.service.start();
  run.service.wait();
  run.run_to(2);
  run.service.rollback(run.service.snapshots().at(1).id);
  run.service.wait();
  EXPECT_EQ(run.held(), "device 1, memory 0, ");
}

TEST_F(Delayed, AFullGpuOnOneRankSendsTheSnapshotToTheHost) {
  const TempDir folder;
  Solver run(gpu, {.memory = {.every = never, .depth = 1},
                   .disk = {.every = 100, .directory = folder.path()}});
  if (is_last_rank()) gpu->capacity = gpu->allocated_bytes();
  run.service.start();
  run.run_to(3);
  EXPECT_EQ(run.held(), "memory 3, ");
  EXPECT_TRUE(run.has_warned("the snapshot of step 0 went to the host, because the GPU is full"));
  EXPECT_EQ(run.service.statistics().device_overflows, 4U);
  run.service.rollback();
  EXPECT_TRUE(run.is_at(3));
  damage_newest_snapshot(run.service);
  EXPECT_EQ(run.service.rollback().level, Level::disk);
  EXPECT_TRUE(run.is_at(0));

  gpu->capacity = UINT64_MAX;
  run.run_to(1);
  EXPECT_EQ(run.service.snapshots().front().level, Level::device);
}

TEST_F(Delayed, EveryDeviceErrorIsAgreedAndLosesNothing) {
  int failures = 0;
  for (bool failed = true; failed; ++failures) {
    const TempDir folder;
    Solver run(gpu, {.disk = {.directory = folder.path(), .background = false}});
    run.service.start();
    run.service.wait();
    if (is_last_rank()) gpu->calls_until_failure = failures;
    std::optional<Checkpoint> checkpoint;
    try {
      run.service.snapshot({.level = Level::disk});
      run.service.wait();
      run.service.rollback();
      checkpoint.emplace(MPI_COMM_WORLD, folder.path()).restore(run.state);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::device_failed) << error.what();
      EXPECT_EQ(error.rank(), ranks() - 1) << error.what();
    }
    if (checkpoint) checkpoint->close();
    failed = detail::Comm(MPI_COMM_WORLD).any(is_last_rank() && gpu->calls_until_failure < 0);
    gpu->calls_until_failure = -1;
    run.service.rollback();
    EXPECT_TRUE(run.is_at(0)) << failures;
  }
  EXPECT_GT(failures, 12);
}

}  // namespace
}  // namespace belay::test
