#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "belay/registry.hpp"
#include "mallocplus/device_context.hpp"

namespace belay::detail {

/// Bytes, and where they are.
struct Located {
  std::span<const std::byte> bytes;
  Space space = Space::host;
};

/// The host's and the device's memory, behind the same operations. Work within the device is queued
/// on the application's stream; work that touches the host is done on return.
class Spaces {
 public:
  explicit Spaces(const RegistryOptions& options);

  /// Opens the GPU on first use.
  [[nodiscard]] const std::shared_ptr<DeviceContext>& gpu();
  /// Null if nothing has needed it.
  [[nodiscard]] DeviceContext* open_gpu() const { return gpu_.get(); }
  /// For tests, before first use.
  void use_device(std::shared_ptr<Device> device);

  [[nodiscard]] BufferPool& host_pool() const { return *host_pool_; }
  [[nodiscard]] BufferPool& pool(Space space) {
    return space == Space::host ? *host_pool_ : gpu()->device_pool();
  }
  void trim();

  void copy(const Located& source, std::byte* destination, Space space);
  void zero(std::span<std::byte> bytes, Space space);

 private:
  std::shared_ptr<BufferPool> host_pool_;
  Gpu wanted_;
  std::shared_ptr<DeviceContext> gpu_;
};

}  // namespace belay::detail
