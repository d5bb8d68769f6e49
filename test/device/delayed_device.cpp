#include "device/delayed_device.hpp"

#include <sys/mman.h>

#include <cstring>
#include <span>

#include "base/fail.hpp"
#include "device/batch_kernel.hpp"
#include "device/reorder_kernel.hpp"

namespace belay::test {
namespace {

namespace kernel = detail::batch_kernel;

void run_batch(const detail::Batch& batch) {
  kernel::Shared shared;
  for (std::uint64_t index = 0; index < batch.blocks; ++index) {
    std::memset(&shared, 0xa5, sizeof shared);
    const kernel::Block block = kernel::locate(batch, index);
    for (int phase = 0; phase < kernel::phases; ++phase) {
      // Either order must do, or the phase has a race.
      for (unsigned turn = 0; turn < kernel::threads; ++turn) {
        const unsigned thread = index % 2 == 0 ? turn : kernel::threads - 1 - turn;
        kernel::run_phase(phase, batch, block, thread, shared);
      }
    }
  }
}

template <class Task>
void run_items(const Task& task) {
  for (std::uint64_t item = 0; item < detail::reorder_kernel::items(task); ++item) {
    detail::reorder_kernel::run_item(task, item);
  }
}

}  // namespace

class DelayedDevice::Memory final : public Allocator {
 public:
  Memory(std::shared_ptr<DelayedDevice> device, bool pinned)
      : device_(std::move(device)), pinned_(pinned) {}

  void* allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    const std::scoped_lock lock(device_->mutex_);
    if (!pinned_ && device_->allocated_bytes() + bytes > device_->capacity) return nullptr;
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    std::memset(memory, 0xff, bytes);
    if (pinned_ && std::this_thread::get_id() == device_->solver_)
      device_->bytes_pinned_by_solver += bytes;
    if (pinned_) return memory;
    mprotect(memory, bytes, PROT_NONE);
    device_->allocations_[static_cast<std::byte*>(memory)] = bytes;
    return memory;
  }

  // As cudaFree does, it waits for the whole device.
  void deallocate(void* memory, std::size_t bytes, std::size_t /*alignment*/) noexcept override {
    const std::scoped_lock lock(device_->mutex_);
    for (auto& [stream, queue] : device_->queues_)
      device_->run_to(stream, queue.done + queue.work.size());
    device_->allocations_.erase(static_cast<std::byte*>(memory));
    munmap(memory, bytes);
  }

 private:
  std::shared_ptr<DelayedDevice> device_;
  bool pinned_;
};

class DelayedDevice::Marker final : public detail::Event {
 public:
  explicit Marker(std::shared_ptr<DelayedDevice> device) : device_(std::move(device)) {}

  void record(DeviceStream stream) override {
    const std::scoped_lock lock(device_->mutex_);
    stream_ = stream;
    position_ = device_->queues_[stream].done + device_->pending(stream);
    polls_ = 0;
  }
  bool is_done() override {
    const std::scoped_lock lock(device_->mutex_);
    if (++polls_ >= device_->polls_until_done) wait();
    return device_->queues_[stream_].done >= position_;
  }
  void wait() override {
    const std::scoped_lock lock(device_->mutex_);
    device_->run_to(stream_, position_);
    device_->count_call();
  }
  void hold_back(DeviceStream stream) override {
    device_->enqueue(stream, [device = device_.get(), first = stream_, position = position_] {
      device->run_to(first, position);
    });
  }

 private:
  std::shared_ptr<DelayedDevice> device_;
  DeviceStream stream_ = nullptr;
  std::uint64_t position_ = 0;
  std::int64_t polls_ = 0;
};

std::shared_ptr<Allocator> DelayedDevice::device_allocator() {
  return std::make_shared<Memory>(shared_from_this(), false);
}
std::shared_ptr<Allocator> DelayedDevice::pinned_allocator() {
  return std::make_shared<Memory>(shared_from_this(), true);
}
std::unique_ptr<detail::Event> DelayedDevice::make_event() {
  return std::make_unique<Marker>(shared_from_this());
}

detail::MemoryKind DelayedDevice::kind_of(const void* address) {
  const std::scoped_lock lock(mutex_);
  auto* const byte = static_cast<std::byte*>(const_cast<void*>(address));
  const auto found = allocations_.lower_bound(byte);
  if (byte >= managed.data() && byte < managed.data() + managed.size())
    return detail::MemoryKind::managed;
  return found != allocations_.end() && byte < found->first + found->second
             ? detail::MemoryKind::device
             : detail::MemoryKind::host;
}

DeviceStream DelayedDevice::make_stream() {
  const std::scoped_lock lock(mutex_);
  return reinterpret_cast<DeviceStream>(++streams_made_);
}

void DelayedDevice::copy(void* to, const void* from, std::size_t bytes, DeviceStream stream) {
  const std::scoped_lock lock(mutex_);
  const std::size_t downloaded =
      kind_of(from) != kind_of(to) && kind_of(to) == detail::MemoryKind::host ? bytes : 0;
  enqueue(stream, [=, this] {
    std::memcpy(to, from, bytes);
    queued_download_bytes_ -= downloaded;
  });
  most_queued_download_bytes =
      std::max(most_queued_download_bytes.load(), queued_download_bytes_ += downloaded);
}

void DelayedDevice::zero(void* memory, std::size_t bytes, DeviceStream stream) {
  enqueue(stream, [=] { std::memset(memory, 0, bytes); });
}

void DelayedDevice::launch(const detail::Batch& batch, DeviceStream stream) {
  ++batches;
  enqueue(stream, [=] { run_batch(batch); });
}

void DelayedDevice::launch(const detail::Gather& gather, DeviceStream stream) {
  enqueue(stream, [=] { run_items(gather); });
}

void DelayedDevice::launch(const detail::Renumber& renumber, DeviceStream stream) {
  enqueue(stream, [=] { run_items(renumber); });
}

void DelayedDevice::enqueue(DeviceStream stream, std::function<void()> kernel) {
  const std::scoped_lock lock(mutex_);
  count_call();
  queues_[stream].work.push_back(std::move(kernel));
}

std::size_t DelayedDevice::pending(DeviceStream stream) {
  const std::scoped_lock lock(mutex_);
  return queues_[stream].work.size();
}

std::uint64_t DelayedDevice::allocated_bytes() {
  const std::scoped_lock lock(mutex_);
  std::uint64_t total = 0;
  for (const auto& [address, bytes] : allocations_) total += bytes;
  return total;
}

void DelayedDevice::count_call() {
  if (calls_until_failure >= 0 && calls_until_failure-- == 0) {
    detail::fail(ErrorCode::device_failed, "the GPU has fallen off the bus");
  }
}

void DelayedDevice::run_to(DeviceStream stream, std::uint64_t position) {
  Queue& queue = queues_[stream];
  if (queue.done >= position) return;
  if (running_++ == 0) set_access(PROT_READ | PROT_WRITE);
  while (queue.done < position) {
    const std::function<void()> work = std::move(queue.work.front());
    queue.work.pop_front();
    ++queue.done;
    work();
  }
  if (--running_ == 0) set_access(PROT_NONE);
}

void DelayedDevice::set_access(int access) {
  for (const auto& [address, bytes] : allocations_) mprotect(address, bytes, access);
}

}  // namespace belay::test
