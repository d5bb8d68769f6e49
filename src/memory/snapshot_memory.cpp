#include "memory/snapshot_memory.hpp"

#include "base/fail.hpp"

namespace belay::detail {

Buffer SnapshotMemory::acquire(Space space, std::uint64_t bytes) {
  Spaces& spaces = budget_->spaces();
  if (space == Space::host) return budget_->acquire(spaces.host_pool(), bytes);
  if (!overflowed_ && take_device_room(bytes)) {
    Buffer buffer;
    const auto error = attempt([&] { buffer = spaces.pool(Space::device).acquire(bytes); });
    if (!error) return buffer;
    if (error->code() != ErrorCode::out_of_memory) throw Error(*error);
  }
  overflowed_ = true;
  return budget_->acquire(spaces.gpu()->pinned_pool(), bytes);
}

bool SnapshotMemory::hold(const Buffer& buffer, std::uint64_t bytes) {
  if (buffer.space() == Space::device) return take_device_room(bytes);
  budget_->hold(buffer);
  return true;
}

bool SnapshotMemory::take_device_room(std::uint64_t bytes) {
  if (bytes > device_room_) return false;
  device_room_ -= bytes;
  return true;
}

}  // namespace belay::detail
