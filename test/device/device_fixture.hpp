#pragma once

#include "device/delayed_device.hpp"
#include "mallocplus/entry_table.hpp"
#include "support/protected_state.hpp"

namespace belay::test {

/// A protected state on a device, with a stream of its own.
struct DeviceState : ProtectedState {
  explicit DeviceState(const std::shared_ptr<detail::Device>& gpu, const Options& options = {},
                       const RegistryOptions& registry = {})
      : ProtectedState(options, registry), device(gpu), stream(gpu->make_stream()) {
    detail::Access::table(state)->spaces().use_device(gpu);
    state.set_stream(stream);
  }
  ~DeviceState() { wait(stream); }

  void wait(DeviceStream on) const {
    const auto event = device->make_event();
    event->record(on);
    event->wait();
  }

  /// Only queues the copy, as a solver's kernel would be.
  template <class T>
  void put(std::span<T> view, const std::vector<T>& values) {
    const auto held = std::make_shared<std::vector<T>>(values);
    sources.push_back(held);
    if (!values.empty()) device->copy(view.data(), held->data(), values.size() * sizeof(T), stream);
  }

  template <class T>
  Array<T> make(const std::string& name, const std::vector<T>& values, ArrayOptions options = {}) {
    options.flags = options.flags | on_device;
    auto array = state.allocate<T>(name, values.size(), options);
    put(array.write(), values);
    return array;
  }

  template <class T>
  [[nodiscard]] std::vector<T> get(const Array<T>& array,
                                   std::optional<DeviceStream> on = {}) const {
    std::vector<T> values(array.size());
    if (values.empty()) return values;
    device->copy(values.data(), array.read().data(), array.read().size_bytes(),
                 on.value_or(stream));
    wait(on.value_or(stream));
    return values;
  }

  std::shared_ptr<detail::Device> device;
  DeviceStream stream;
  std::vector<std::shared_ptr<void>> sources;
};

/// Runs each test on the stand-in and on a real GPU.
class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "cuda") {
      gpu = std::make_shared<DelayedDevice>();
      return;
    }
    if (device_count() == 0 && std::getenv("BELAY_TEST_NEEDS_GPU") == nullptr)
      GTEST_SKIP() << "no GPU here";
    gpu = detail::open_cuda_device(rank() % std::max(device_count(), 1));
  }

  std::shared_ptr<detail::Device> gpu;
};

#define BELAY_ON_BOTH_DEVICES(suite)                                    \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("delayed", "cuda"), \
                           [](const auto& kind) { return kind.param; })

}  // namespace belay::test
