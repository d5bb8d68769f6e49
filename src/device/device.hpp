#pragma once

#include <cstddef>
#include <memory>

#include "belay/device.hpp"
#include "device/batch.hpp"

// A GPU, as little of it as belay needs. Any thread may call it, and a failure throws
// ErrorCode::device_failed. Work on a stream is queued, and happens in order at some later time.

namespace belay::detail {

/// Pinned memory is the host's.
enum class MemoryKind : std::uint8_t { host, managed, device, other_device };

/// Without opening a GPU. It takes any GPU for `device`.
MemoryKind kind_of_memory(const void* address);

class Event {
 public:
  virtual ~Event() = default;

  /// Marks the work queued on `stream` so far. Before the first mark, nothing is waited for.
  virtual void record(DeviceStream stream) = 0;
  [[nodiscard]] virtual bool is_done() = 0;
  virtual void wait() = 0;
  /// Later work on `stream` waits for the marked work. The host does not.
  virtual void hold_back(DeviceStream stream) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual std::shared_ptr<Allocator> device_allocator() = 0;
  /// Host memory that copies reach at full speed, and that kernels can address.
  [[nodiscard]] virtual std::shared_ptr<Allocator> pinned_allocator() = 0;
  /// The application's allocator, such that belay's own threads may call it.
  [[nodiscard]] virtual std::shared_ptr<Allocator> for_any_thread(std::shared_ptr<Allocator> own) {
    return own;
  }
  [[nodiscard]] virtual MemoryKind kind_of(const void* address) = 0;

  /// A stream that waits for no other. It lives as long as the device.
  [[nodiscard]] virtual DeviceStream make_stream() = 0;
  [[nodiscard]] virtual std::unique_ptr<Event> make_event() = 0;

  /// In any direction.
  virtual void copy(void* to, const void* from, std::size_t bytes, DeviceStream stream) = 0;
  virtual void zero(void* memory, std::size_t bytes, DeviceStream stream) = 0;
  virtual void launch(const Batch& batch, DeviceStream stream) = 0;

  virtual void launch(const Gather& gather, DeviceStream stream) = 0;
  virtual void launch(const Renumber& renumber, DeviceStream stream) = 0;
};

/// Says why, if there is no such GPU. -1 is the current one.
std::shared_ptr<Device> open_cuda_device(int ordinal);

}  // namespace belay::detail
