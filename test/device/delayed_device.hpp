#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include <atomic>
#include <span>
#include <thread>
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
  detail::MemoryKind kind_of(const void* address) override;
  DeviceStream make_stream() override;
  std::unique_ptr<detail::Event> make_event() override;
  void copy(void* to, const void* from, std::size_t bytes, DeviceStream stream) override;
  void zero(void* memory, std::size_t bytes, DeviceStream stream) override;
  void launch(const detail::Batch& batch, DeviceStream stream) override;
  void launch(const detail::Gather& gather, DeviceStream stream) override;
  void launch(const detail::Renumber& renumber, DeviceStream stream) override;

  /// Queues a kernel of the test's own, which may touch device memory.
  void enqueue(DeviceStream stream, std::function<void()> kernel);
  /// Work that has been queued and has not run.
  [[nodiscard]] std::size_t pending(DeviceStream stream);
  [[nodiscard]] std::uint64_t allocated_bytes();

  std::uint64_t capacity = UINT64_MAX;
  /// An event that is asked this often finds its work done.
  std::atomic<std::int64_t> polls_until_done = 2;
  /// Queueing and waiting count this down, and fail once when it reaches 0.
  std::atomic<std::int64_t> calls_until_failure = -1;
  std::atomic<std::uint64_t> batches = 0;
  /// A GPU does one download at a time, so a new one waits for all the bytes that are queued.
  std::atomic<std::uint64_t> most_queued_download_bytes = 0;
  /// By the thread that made the device, which has to wait while they are pinned.
  std::atomic<std::uint64_t> bytes_pinned_by_solver = 0;
  /// Memory of the test's that passes for managed. The host can read it before kernels have run.
  std::span<const std::byte> managed;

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
  std::uint64_t queued_download_bytes_ = 0;
  std::thread::id solver_ = std::this_thread::get_id();
};

}  // namespace belay::test
