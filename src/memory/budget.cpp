#include "memory/budget.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "base/text.hpp"

namespace belay::detail {

std::uint64_t Budget::held() const {
  const DeviceContext* gpu = spaces_->open_gpu();
  return spaces_->host_pool().usage().snapshot_bytes +
         (gpu != nullptr ? gpu->pinned_pool().usage().snapshot_bytes : 0);
}

std::uint64_t Budget::room() const {
  return is_limited() ? bytes_ - std::min(bytes_, held()) : UINT64_MAX;
}

std::uint64_t Budget::limit_for(const BufferPool& pool) const {
  if (!is_limited()) return BufferPool::no_limit;
  const DeviceContext* gpu = spaces_->open_gpu();
  if (gpu == nullptr) return bytes_;
  const BufferPool& other =
      &pool == &spaces_->host_pool() ? gpu->pinned_pool() : spaces_->host_pool();
  return bytes_ - std::min(bytes_, other.usage().snapshot_bytes);
}

Buffer Budget::acquire(BufferPool& pool, std::uint64_t bytes) const {
  while (bytes != 0) {
    if (Buffer buffer = pool.acquire_for_snapshot(bytes, limit_for(pool))) return buffer;
    relieve(bytes);
  }
  return {};
}

void Budget::hold(const Buffer& buffer) const {
  BufferPool& pool = buffer.pool();
  while (!pool.count_for_snapshot(buffer, limit_for(pool))) relieve(buffer.capacity());
}

void Budget::relieve(std::uint64_t wanted) const {
  const DefaultFloatEnv float_env;  // A stream's callback comes here as it writes.
  if (relief_ && relief_()) return;
  fail(ErrorCode::limit_exceeded,
       "memory.budget is too small: of its {}, snapshots that have to stay take {}, and {} more "
       "are needed",
       format_bytes(bytes_), format_bytes(held()), format_bytes(wanted));
}

void Budget::require_pair(std::uint64_t snapshot_bytes) const {
  if (!is_limited() || snapshot_bytes <= bytes_ / 2) return;
  fail(ErrorCode::limit_exceeded,
       "memory.budget is too small: it is {}, but a snapshot and its successor need {} ({} bytes)",
       format_bytes(bytes_), format_bytes(2 * snapshot_bytes), 2 * snapshot_bytes);
}

}  // namespace belay::detail
