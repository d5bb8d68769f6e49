#include <cmath>

#include "device/device_fixture.hpp"

namespace belay::test {
namespace {

class DevicePatches : public OnDevice {};
BELAY_ON_BOTH_DEVICES(DevicePatches);

// Square patches within one device array, with or without a layer of ghost cells.
struct PatchSolver : DeviceState {
  static constexpr int side = 12;
  static constexpr int cells = (side + 2) * (side + 2);

  PatchSolver(const std::shared_ptr<detail::Device>& gpu, const Options& options, int patches,
              int layers)
      : DeviceState(gpu, options),
        count(patches),
        ghosts(layers),
        all(make("all", std::vector<double>(1UL * count * cells), scratch)) {
    const auto list = [this](PatchList<double>& out) {
      for (int at = 0; at < count; ++at) {
        const int inner = side + 2 - (2 * ghosts);
        out.add(interior((rank() * count) + at, {inner, inner}, &all.write()[1UL * at * cells],
                         {ghosts, ghosts}, at % 2 == 0 ? 0 : version));
      }
    };
    state.bind_patches<double>("u", 2, list, {}, {.flags = on_device, .checks = finite});
  }
  [[nodiscard]] std::vector<double> values_at(double first, double ghost) const {
    std::vector<double> values = ramp_of(all.size(), first);
    for (std::size_t at = 0; ghosts != 0 && at < values.size(); ++at) {
      const auto is_edge = [](std::size_t index) { return index % (side + 2) % (side + 1) == 0; };
      if (is_edge(at) || is_edge(at / (side + 2))) values[at] = ghost;
    }
    return values;
  }
  void set(double first, double ghost = -1) {
    put(all.write(), values_at(first, ghost));
    ++version;
  }

  int count;
  int ghosts;
  std::uint64_t version = 1;
  Array<double> all;
};

TEST_P(DevicePatches, AreCheckedAndComeBackFromEveryLevel) {
  for (const int ghosts : {0, 1}) {
    for (const Level level : {Level::device, Level::memory, Level::disk}) {
      const TempDir folder;
      Options options{.device = {.every = never}, .memory = {.every = never}};
      if (level == Level::device) options.device.every = 2;
      if (level == Level::memory) options.memory.every = 2;
      if (level == Level::disk) options.disk = {.every = 2, .directory = folder.path()};
      PatchSolver run(gpu, options, 5, ghosts);
      run.set(1, NAN);
      run.service.start();
      ASSERT_FALSE(run.service.finish_step());
      ASSERT_FALSE(run.service.finish_step());
      run.service.wait();

      std::vector<double> bad = run.values_at(2, -7);
      bad[(3 * PatchSolver::cells) + PatchSolver::side + 4] = NAN;
      run.put(run.all.write(), bad);
      ++run.version;
      const Fall fall = run.service.finish_step().value();
      EXPECT_EQ(fall.fault.key, 3U);
      EXPECT_EQ(fall.fault.index, ghosts == 0 ? 16U : 1U);
      EXPECT_EQ(fall.restored.level, level);
      EXPECT_EQ(fall.restored.step, 2);
      EXPECT_TRUE(run.get(run.all) == run.values_at(1, -7));
    }
  }
}

TEST_P(DevicePatches, AFieldHasChecksForEachComponentAndRestartsInOtherBoxes) {
  for (const bool interleaved : {false, true}) {
    const TempDir folder;
    DeviceState run(gpu, {.disk = {.every = 100, .directory = folder.path()}});
    std::vector<double> values = ramp_of(2UL * 4 * 8, 1);
    const auto all = run.make("all", values, scratch);
    std::vector<std::int64_t> first_rows{0};
    const auto list = [&](FieldBoxes<double>& boxes) {
      for (const std::int64_t row : first_rows) {
        boxes.add({{(4 * rank()) + row, 0},
                   {4 / first_rows.size(), 6},
                   &all.write()[row * (interleaved ? 16 : 8)],
                   {0, 1},
                   interleaved ? Shape{16, 2, 1} : Shape{8, 1, 32}});
      }
    };
    run.state.bind_field<double>("u",
                                 {.domain = {4 * ranks(), 6},
                                  .components = {{"a", finite}, {"b", positive}},
                                  .interleaved = interleaved,
                                  .flags = on_device},
                                 list);
    run.service.start();
    const std::size_t cell = (2 * 8) + 3;
    std::vector<double> bad = values;
    bad[interleaved ? 2 * cell : cell] = -1;
    bad[interleaved ? (2 * cell) + 3 : 32 + cell + 1] = -2;
    run.put(all.write(), bad);
    const Fault fault = run.service.finish_step().value().fault;
    EXPECT_EQ(fault.cell, CellIndex(2, 3));
    EXPECT_EQ(fault.component, "b");
    EXPECT_EQ(fault.bad_cells.at(0).count, 1UL * ranks());
    EXPECT_EQ(run.get(all), values);
    run.put(all.write(), bad);
    first_rows = {2, 0};
    run.service.restart(folder.path());
    EXPECT_EQ(run.get(all), values);
  }
}

TEST_P(DevicePatches, GoToTheHostWhenTheDeviceBudgetIsFull) {
  PatchSolver run(gpu, {.device = {.budget = 100}}, 5, 1);
  run.set(1);
  run.service.start();
  run.set(2);
  EXPECT_EQ(run.service.rollback().level, Level::memory);
  EXPECT_TRUE(run.get(run.all) == run.values_at(1, -1));
}

TEST(DevicePatchesDelayed, TakeOneKernelHoweverMany) {
  for (const int ghosts : {0, 1}) {
    const auto gpu = std::make_shared<DelayedDevice>();
    PatchSolver run(gpu, {.memory = {.every = never}}, 300, ghosts);
    run.service.start();
    EXPECT_EQ(gpu->batches, 1U);
  }
}

TEST_P(DevicePatches, StepsThatOnlyCheckCopyNothing) {
  PatchSolver run(gpu, {.device = {.every = never, .budget = 100}, .memory = {.every = never}}, 300,
                  1);
  run.set(1, NAN);
  const std::uint64_t before = run.state.memory_report().device_pool.peak_bytes;
  run.service.start();
  EXPECT_FALSE(run.service.finish_step());
  run.set(NAN);
  EXPECT_EQ(run.service.check().value().bad_cells.at(0).count, 300UL * 144 * ranks());
  EXPECT_LT(run.state.memory_report().device_pool.peak_bytes - before,
            run.all.read().size_bytes() / 8);
}

TEST(DevicePatchesDelayed, AreDownloadedTogetherWhateverTheOrderOfTheirKeys) {
  const auto gpu = std::make_shared<DelayedDevice>();
  const TempDir folder;
  DeviceState run(gpu, {.memory = {.every = never}, .disk = {.directory = folder.path()}});
  const auto all = run.make("all", ramp_of(1000, 0), scratch);
  const auto list = [&](PatchList<double>& out) {
    for (int at = 0; at < 500; ++at)
      out.add({(500UL * rank()) + (at * 7 % 500), 2, &all.write()[2UL * at]});
  };
  run.state.bind_patches<double>("u", 1, list, {}, on_device);
  gpu->calls_until_failure = 100;
  run.service.snapshot({.level = Level::disk});
  run.service.wait();
  gpu->calls_until_failure = -1;
  run.put(all.write(), ramp_of(1000, 5));
  run.service.restart(folder.path());
  EXPECT_EQ(run.get(all), ramp_of(1000, 0));
}

TEST(DevicePatchesDelayed, HostMemoryIsRefused) {
  DeviceState run(std::make_shared<DelayedDevice>());
  double cell = 0;
  run.state.bind_patches<double>(
      "u", 1, [&](auto& list) { list.add({1, 1, &cell}); }, {}, on_device);
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "is not memory of the registry",
                        [&] { run.service.start(); }));
}

}  // namespace
}  // namespace belay::test
