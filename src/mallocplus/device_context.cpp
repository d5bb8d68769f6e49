#include "mallocplus/device_context.hpp"

#include <algorithm>

namespace belay::detail {
namespace {

constexpr std::size_t bounce_bytes = std::size_t{512} << 10;

}  // namespace

DeviceContext::DeviceContext(std::shared_ptr<Device> device, const Gpu& options)
    : device_(std::move(device)),
      device_pool_(std::make_shared<BufferPool>(options.allocator
                                                    ? device_->for_any_thread(options.allocator)
                                                    : device_->device_allocator(),
                                                BufferPool::Kind::device)),
      pinned_pool_(std::make_shared<BufferPool>(
          options.pinned_allocator ? device_->for_any_thread(options.pinned_allocator)
                                   : device_->pinned_allocator(),
          BufferPool::Kind::pinned)),
      event_(device_->make_event()),
      spill_stream_(device_->make_stream()),
      download_stream_(device_->make_stream()) {}

DeviceStream DeviceContext::stream() {
  for (DeviceStream other : others_) {
    event_->record(other);
    event_->hold_back(stream_);
  }
  return stream_;
}

void DeviceContext::set_streams(DeviceStream stream, std::span<const DeviceStream> others) {
  std::vector<DeviceStream> copied(others.begin(), others.end());
  if (stream != stream_ || !others_.empty()) hold_back(stream);
  stream_ = stream;
  others_ = std::move(copied);
}

void DeviceContext::hold_back(DeviceStream other) {
  event_->record(stream());
  event_->hold_back(other);
}

void DeviceContext::wait() {
  event_->record(stream());
  event_->wait();
}

void DeviceContext::download(const std::byte* source, std::span<std::byte> destination) {
  const std::scoped_lock lock(download_mutex_);
  const auto part = [&](std::size_t at) {
    return destination.subspan(at, std::min(bounce_bytes, destination.size() - at));
  };
  const auto fetch = [&](std::size_t at) {
    if (at >= destination.size()) return;
    Bounce& bounce = bounces_[at / bounce_bytes % 2];
    if (!bounce.filled) bounce = {pinned_pool_->acquire(bounce_bytes), device_->make_event()};
    device_->copy(bounce.buffer.data(), source + at, part(at).size(), download_stream_);
    bounce.filled->record(download_stream_);
  };
  fetch(0);
  for (std::size_t at = 0; at < destination.size(); at += bounce_bytes) {
    fetch(at + bounce_bytes);
    const Bounce& bounce = bounces_[at / bounce_bytes % 2];
    bounce.filled->wait();
    std::copy_n(bounce.buffer.data(), part(at).size(), part(at).data());
  }
}

}  // namespace belay::detail
