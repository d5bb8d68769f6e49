#pragma once

#include <gtest/gtest.h>

#include "device/delayed_device.hpp"
#include "gpu/backend.hpp"
#include "mallocplus/entry_table.hpp"

namespace clamr::test {

/// Runs the GPU's tasks in a loop on the stand-in device: as late as it may, and on memory that
/// faults when anything else touches it.
class DelayedBackend final : public Backend {
 public:
  [[nodiscard]] int ordinal() const override { return 0; }
  void attach(belay::Registry& registry) override {
    belay::detail::Access::table(registry)->spaces().use_device(gpu);
    registry.set_stream(stream_);
  }

  void launch(const Task& task, Index items) override {
    EXPECT_GT(items, 0);
    // Threads run in no set order, so a task in which one item reads another's result is wrong.
    gpu->enqueue(stream_, [task, items, backwards = ++launches_ % 3 != 0] {
      for (Index turn = 0; turn < items; ++turn) {
        std::visit([&](const auto& body) { body(backwards ? items - 1 - turn : turn); }, task);
      }
    });
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    const auto is_on_host = [&](const void* address) {
      return gpu->kind_of(address) == belay::detail::MemoryKind::host;
    };
    EXPECT_FALSE(is_on_host(to) && is_on_host(from));
    if (is_on_host(to)) downloaded_bytes += bytes;
    gpu->copy(to, from, bytes, stream_);
  }
  void wait() override {
    const auto event = gpu->make_event();
    event->record(stream_);
    event->wait();
  }

  std::shared_ptr<belay::test::DelayedDevice> gpu = std::make_shared<belay::test::DelayedDevice>();
  std::uint64_t downloaded_bytes = 0;

 private:
  belay::DeviceStream stream_ = gpu->make_stream();
  std::uint64_t launches_ = 0;
};

}  // namespace clamr::test
