// What belay must wait for, and what it must not touch.

#include "device/device_fixture.hpp"

namespace belay::test {
namespace {

class DeviceOrder : public testing::Test {
 protected:
  std::shared_ptr<DelayedDevice> gpu = std::make_shared<DelayedDevice>();
};

TEST_F(DeviceOrder, AVerdictWaitsForTheSolverEvenIfItRunsNoKernel) {
  const TempDir folder;
  DeviceState run(gpu, {.device = {.every = never},
                        .memory = {.every = 2, .checksums = false},
                        .disk = {.every = 2, .directory = folder.path()}});
  const auto array = run.make("a", std::vector{0.0}, by_reference);
  run.service.start();
  for (const double value : {3.0, 7.0}) {
    run.put(array.overwrite(1), {value});
    EXPECT_FALSE(run.service.finish_step());
    EXPECT_EQ(gpu->pending(run.stream), 0U);
  }
  run.service.wait();
  run.service.rollback();
  EXPECT_EQ(run.get(array), std::vector{7.0});
  run.service.restart(folder.path());
  EXPECT_EQ(run.get(array), std::vector{7.0});
}

TEST_F(DeviceOrder, DeviceMemoryNeedsItsFlag) {
  DeviceState run(gpu);
  const auto memory = run.make("memory", ramp_of(4, 0), scratch).write();
  EXPECT_TRUE(throws(ErrorCode::invalid_argument,
                     "'a': it is memory of a GPU, but is not flagged on_device",
                     [&] { run.state.bind("a", memory); }));
  run.state.bind_field("u", {.domain = 4 * ranks()}, box(memory.data(), 4 * rank(), 4));
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "not flagged on_device",
                        [&] { run.service.start(); }));
}

TEST_F(DeviceOrder, ManagedMemoryIsWaitedForOnAllStreams) {
  for (const Flags flags : {Flags{}, on_device}) {
    DeviceState run(gpu);
    std::array<double, 2> values{};
    gpu->managed = std::as_bytes(std::span(values));
    const std::array streams{run.stream, gpu->make_stream(), gpu->make_stream()};
    run.state.set_streams(streams);
    run.state.bind("a", std::span(values).first(1), flags);
    run.state.bind_field("u", {.domain = ranks(), .flags = flags}, box(&values[1], rank(), 1));
    const auto queue_step = [&](double to) {
      for (const int at : {0, 1})
        gpu->enqueue(streams[at + 1], [&values, at, to] { values[at] = to; });
    };
    queue_step(7);
    run.service.start();
    queue_step(9);
    run.service.rollback();
    for (DeviceStream stream : streams) run.wait(stream);
    EXPECT_EQ(values, (std::array{7.0, 7.0}));
  }
}

TEST_F(DeviceOrder, PinnedMemoryComesFromTheCallersAllocator) {
  const auto other = std::make_shared<DelayedDevice>();
  DeviceState run(gpu, {}, {.gpu = {.pinned_allocator = other->pinned_allocator()}});
  run.make("a", ramp_of(4, 0));
  run.service.start();
  EXPECT_EQ(gpu->bytes_pinned_by_solver, 0U);
  EXPECT_GT(other->bytes_pinned_by_solver, 0U);
}

}  // namespace
}  // namespace belay::test
