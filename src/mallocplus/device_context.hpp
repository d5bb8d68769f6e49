#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

#include "device/device.hpp"
#include "mallocplus/buffer_pool.hpp"

namespace belay::detail {

/// A registry's GPU, with its pools and streams. A device buffer may return to its pool while work
/// on stream() still uses it, because its next user queues on the same stream.
class DeviceContext {
 public:
  /// `allocator` may be null.
  DeviceContext(std::shared_ptr<Device> device, std::shared_ptr<Allocator> allocator);

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] BufferPool& device_pool() const { return *device_pool_; }
  [[nodiscard]] BufferPool& pinned_pool() const { return *pinned_pool_; }

  /// The application's stream.
  [[nodiscard]] DeviceStream stream() const { return stream_; }
  void set_stream(DeviceStream stream);
  /// Later work on `other` waits for what is queued on stream().
  void hold_back(DeviceStream other);
  /// Waits for stream() alone.
  void wait();
  /// For copies that overlap the solver.
  [[nodiscard]] DeviceStream spill_stream() const { return spill_stream_; }

  /// Copies device memory that no queued work changes to any host memory, through two pinned
  /// buffers in turn. Any thread may call it.
  void download(const std::byte* source, std::span<std::byte> destination);

 private:
  struct Bounce {
    Buffer buffer;
    std::unique_ptr<Event> filled;
  };

  std::shared_ptr<Device> device_;
  std::shared_ptr<BufferPool> device_pool_;
  std::shared_ptr<BufferPool> pinned_pool_;
  DeviceStream stream_ = nullptr;
  std::unique_ptr<Event> event_;
  DeviceStream spill_stream_;
  DeviceStream download_stream_;
  std::mutex download_mutex_;
  std::array<Bounce, 2> bounces_;
};

}  // namespace belay::detail
