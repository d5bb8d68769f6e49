#include "mallocplus/spaces.hpp"

#include <algorithm>

#include "base/float_env.hpp"
#include "mallocplus/system_allocator.hpp"

namespace belay::detail {

Spaces::Spaces(const RegistryOptions& options)
    : host_pool_(std::make_shared<BufferPool>(
          options.allocator ? options.allocator : make_system_allocator(options.huge_pages),
          options.write_protect ? BufferPool::Kind::write_protected : BufferPool::Kind::host)),
      wanted_(options.gpu) {}

const std::shared_ptr<DeviceContext>& Spaces::gpu() {
  if (gpu_) return gpu_;
  const DefaultFloatEnv float_env;  // The driver starts threads.
  use_device(open_cuda_device(wanted_.ordinal));
  return gpu_;
}

void Spaces::use_device(std::shared_ptr<Device> device) {
  gpu_ = std::make_shared<DeviceContext>(std::move(device), wanted_);
}

void Spaces::trim() {
  host_pool_->trim();
  if (!gpu_) return;
  gpu_->device_pool().trim();
  gpu_->pinned_pool().trim();
}

void Spaces::copy(const Located& source, std::byte* destination, Space space) {
  if (source.bytes.empty()) return;
  if (source.space == Space::host && space == Space::host) {
    std::ranges::copy(source.bytes, destination);
    return;
  }
  gpu()->device().copy(destination, source.bytes.data(), source.bytes.size(), gpu()->stream());
  if (source.space != space) gpu()->wait();
}

void Spaces::zero(std::span<std::byte> bytes, Space space) {
  if (space == Space::host) {
    std::ranges::fill(bytes, std::byte{});
  } else if (!bytes.empty()) {
    gpu()->device().zero(bytes.data(), bytes.size(), gpu()->stream());
  }
}

}  // namespace belay::detail
