#include "mallocplus/buffer_pool.hpp"

#include <algorithm>
#include <bit>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "base/text.hpp"
#include "belay/limits.hpp"
#include "mallocplus/system_allocator.hpp"

namespace belay::detail {
namespace {

constexpr std::size_t line_bytes = 64;
constexpr std::size_t classes_per_doubling = 8;
// A buffer serves requests from this many classes below its own: up to a third smaller.
constexpr std::size_t reach = 4;

// Sizes are small floating-point numbers of cache lines, with three bits of fraction.
std::size_t capacity_of(std::size_t size_class) {
  if (size_class < classes_per_doubling) return size_class * line_bytes;
  const std::size_t lines = classes_per_doubling + (size_class % classes_per_doubling);
  return (lines << (size_class / classes_per_doubling - 1)) * line_bytes;
}

std::size_t class_of(std::size_t bytes) {
  const std::size_t last_line = (bytes - 1) / line_bytes;
  const std::size_t shift = std::bit_width(last_line / (2 * classes_per_doubling));
  return (shift * classes_per_doubling) + (last_line >> shift) + 1;
}

}  // namespace

BufferPool::BufferPool(std::shared_ptr<Allocator> allocator, Kind kind)
    : allocator_(std::move(allocator)), kind_(kind) {}

BufferPool::~BufferPool() { free_all(); }

std::uint64_t BufferPool::rounded(std::uint64_t bytes) {
  return bytes == 0 ? 0 : capacity_of(class_of(bytes));
}

Buffer BufferPool::acquire(std::uint64_t bytes) {
  if (bytes == 0) return {};
  const std::scoped_lock lock(mutex_);
  return take(bytes, no_limit);
}

Buffer BufferPool::acquire_for_snapshot(std::uint64_t bytes, std::uint64_t limit) {
  const std::scoped_lock lock(mutex_);
  if (usage_.snapshot_bytes + capacity_of(class_for(bytes)) > limit) return {};
  Buffer buffer = take(bytes, limit - usage_.snapshot_bytes);
  count(*buffer.allocation_);
  return buffer;
}

bool BufferPool::count_for_snapshot(const Buffer& buffer, std::uint64_t limit) {
  const std::scoped_lock lock(mutex_);
  if (buffer.allocation_->is_counted) return true;
  if (usage_.snapshot_bytes + buffer.capacity() > limit) return false;
  count(*buffer.allocation_);
  return true;
}

void BufferPool::count(Allocation& allocation) {
  allocation.is_counted = true;
  usage_.snapshot_bytes += allocation.capacity;
  usage_.peak_snapshot_bytes = std::max(usage_.peak_snapshot_bytes, usage_.snapshot_bytes);
}

void BufferPool::uncount(Allocation& allocation) noexcept {
  const std::scoped_lock lock(mutex_);
  allocation.is_counted = false;
  usage_.snapshot_bytes -= allocation.capacity;
}

std::size_t BufferPool::class_for(std::uint64_t bytes) const {
  if (bytes > 2 * limits::array_bytes) {
    fail(ErrorCode::limit_exceeded, "a buffer of {} is past the limit", format_bytes(bytes));
  }
  // Protection works on whole pages, and the class of a whole number of pages is one too.
  const std::size_t unit = kind_ == Kind::write_protected ? page_bytes() : 1;
  return class_of((bytes + unit - 1) / unit * unit);
}

Buffer BufferPool::take(std::uint64_t bytes, std::uint64_t room) {
  const std::size_t size_class = class_for(bytes);
  Allocation* allocation = reuse(size_class, room);
  if (allocation == nullptr) {
    make_room(size_class, room);
    allocation = create(size_class);
  }
  if (allocation == nullptr && usage_.idle_bytes != 0) {
    free_all();
    allocation = create(size_class);
  }
  if (allocation == nullptr) {
    const char* where = kind_ == Kind::pinned ? " of pinned memory" : "";
    fail(ErrorCode::out_of_memory, "cannot allocate {}{}, with {} in use", format_bytes(bytes),
         kind_ == Kind::device ? " on the GPU" : where, format_bytes(usage_.used_bytes));
  }
  usage_.used_bytes += allocation->capacity;
  usage_.peak_used_bytes = std::max(usage_.peak_used_bytes, usage_.used_bytes);
  usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.used_bytes + usage_.idle_bytes);
  allocation->pool = shared_from_this();
  return Buffer(allocation);
}

void BufferPool::trim() {
  const std::scoped_lock lock(mutex_);
  free_all();
}

PoolUsage BufferPool::usage() const {
  const std::scoped_lock lock(mutex_);
  return usage_;
}

void BufferPool::take_back(Allocation* allocation) noexcept {
  const std::scoped_lock lock(mutex_);
  allocation->idle_since = ++returns_;
  allocation->next_idle = std::exchange(idle_[class_of(allocation->capacity)], allocation);
  usage_.used_bytes -= allocation->capacity;

  usage_.idle_bytes += allocation->capacity;
}

Allocation* BufferPool::reuse(std::size_t size_class, std::uint64_t room) {
  // Under a limit, a buffer that is a third too large would cost snapshots.
  const std::size_t last = size_class + (room > no_limit / 2 ? reach : 1);
  for (std::size_t fit = size_class; fit <= last && capacity_of(fit) <= room; ++fit) {
    if (Allocation* allocation = idle_[fit]) {
      idle_[fit] = allocation->next_idle;
      usage_.idle_bytes -= allocation->capacity;
      return allocation;
    }
  }
  return nullptr;
}

Allocation* BufferPool::create(std::size_t size_class) {
  auto allocation = std::make_unique<Allocation>();
  allocation->capacity = capacity_of(size_class);
  allocation->space = kind_ == Kind::device ? Space::device : Space::host;
  const auto error = attempt([&] {
    const CallersFloatEnv callers_env;
    allocation->data = static_cast<std::byte*>(
        allocator_->allocate(allocation->capacity, alignment_for(allocation->capacity)));
  });
  if (error && error->code() == ErrorCode::device_failed) throw Error(*error);
  if (allocation->data == nullptr) return nullptr;
  ++usage_.allocations;
  return allocation.release();
}

void BufferPool::make_room(std::size_t size_class, std::uint64_t room) {
  // A slightly smaller idle buffer has most likely been outgrown, and the new one can do its work.
  for (std::size_t below = 1; below <= reach && below < size_class; ++below) {
    if (idle_[size_class - below] != nullptr) {
      free_one(size_class - below);
      break;
    }
  }
  const std::uint64_t used = usage_.used_bytes + capacity_of(size_class);
  while (used + usage_.idle_bytes > 2 * std::max(used, usage_.peak_used_bytes) ||
         usage_.idle_bytes + capacity_of(size_class) > room) {
    const auto age = [](const Allocation* top) { return top ? top->idle_since : UINT64_MAX; };
    free_one(std::ranges::min_element(idle_, {}, age) - idle_.begin());
  }
}

void BufferPool::free_one(std::size_t size_class) {
  const std::unique_ptr<Allocation> allocation(reuse(size_class));
  const CallersFloatEnv callers_env;
  allocator_->deallocate(allocation->data, allocation->capacity,
                         alignment_for(allocation->capacity));
}

void BufferPool::free_all() {
  for (std::size_t size_class = 0; size_class < class_count; ++size_class) {
    while (idle_[size_class] != nullptr) free_one(size_class);
  }
}

std::size_t BufferPool::alignment_for(std::size_t capacity) const {
  if (kind_ == Kind::device || kind_ == Kind::pinned) return 256;  // What CUDA promises.
  return kind_ == Kind::write_protected || capacity >= 16 * page_bytes() ? page_bytes()
                                                                         : line_bytes;
}

}  // namespace belay::detail
