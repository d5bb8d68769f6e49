#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

#include <vector>
#include "device/device.hpp"
#include "mallocplus/buffer_pool.hpp"

namespace belay::detail {

/// A registry's GPU, with its pools and streams. A device buffer may return to its pool while work
/// on stream() still uses it, because its next user queues on the same stream.
class DeviceContext {
 public:
  DeviceContext(std::shared_ptr<Device> device, const Gpu& options);

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] BufferPool& device_pool() const { return *device_pool_; }
  [[nodiscard]] BufferPool& pinned_pool() const { return *pinned_pool_; }

  /// The application's stream, made to wait for what is queued on its others.
  [[nodiscard]] DeviceStream stream();
  void set_streams(DeviceStream stream, std::span<const DeviceStream> others);
  /// Later work on `other` waits for what is queued on stream().
  void hold_back(DeviceStream other);
  /// Waits for stream(), and not for the device.
  void wait();
  /// For copies that overlap the solver.
  [[nodiscard]] DeviceStream spill_stream() const { return spill_stream_; }
  [[nodiscard]] DeviceStream download_stream() const { return download_stream_; }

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
  std::vector<DeviceStream> others_;
  std::unique_ptr<Event> event_;
  DeviceStream spill_stream_;
  DeviceStream download_stream_;
  std::mutex download_mutex_;
  std::array<Bounce, 2> bounces_;
};

}  // namespace belay::detail
