#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "device/device.hpp"

namespace belay::test {

/// A GPU for tests, as unhelpful as a real one may be. Queued work runs only when something waits
/// for it, so a missing wait gives wrong data. Its memory faults when the host touches it. Kernels
/// run the real kernels' code, one thread after another. Make it with std::make_shared.
class DelayedDevice final : public detail::Device,
                            public std::enable_shared_from_this<DelayedDevice> {
 public:
  std::shared_ptr<Allocator> device_allocator() override;
  std::shared_ptr<Allocator> pinned_allocator() override;
  bool holds(const void* address) override;
  DeviceStream make_stream() override;
  std::unique_ptr<detail::Event> make_event() override;
  void copy(void* to, const void* from, std::size_t bytes, DeviceStream stream) override;
  void zero(void* memory, std::size_t bytes, DeviceStream stream) override;
  void launch(const detail::Batch& batch, DeviceStream stream) override;
  void launch(const detail::StridedBatch& batch, DeviceStream stream) override;
  void launch(const detail::Gather& gather, DeviceStream stream) override;
  void launch(const detail::Renumber& renumber, DeviceStream stream) override;

  /// Queues a kernel of the test's own, which may touch device memory.
  void enqueue(DeviceStream stream, std::function<void()> kernel);
  /// Work that has been queued and has not run.
  [[nodiscard]] std::size_t pending(DeviceStream stream);
  [[nodiscard]] std::uint64_t allocated_bytes();

  std::uint64_t capacity = UINT64_MAX;
  /// An event that is asked this often finds its work done.
  std::int64_t polls_until_done = 2;
  /// Queueing and waiting count this down, and fail once when it reaches 0.
  std::int64_t calls_until_failure = -1;
  std::uint64_t batches = 0;

 private:
  class Memory;
  class Marker;
  struct Queue {
    std::deque<std::function<void()>> work;
    std::uint64_t done = 0;
  };

  void count_call();
  void run_to(DeviceStream stream, std::uint64_t position);
  void set_access(int access);

  std::recursive_mutex mutex_;
  std::map<DeviceStream, Queue> queues_;
  std::map<std::byte*, std::size_t, std::greater<>> allocations_;
  std::uintptr_t streams_made_ = 0;
  int running_ = 0;
};

}  // namespace belay::test
