#pragma once

#include <cstdint>

#include "memory/budget.hpp"

namespace belay::detail {

/// Finds room for one snapshot: for device data on the GPU while that lasts, and then on the host.
class SnapshotMemory {
 public:
  SnapshotMemory(const Budget& budget, std::uint64_t device_room)
      : budget_(&budget), device_room_(device_room) {}

  /// For a copy of data that is in `space`.
  [[nodiscard]] Buffer acquire(Space space, std::uint64_t bytes);
  /// Whether the snapshot may hold this buffer itself.
  [[nodiscard]] bool hold(const Buffer& buffer, std::uint64_t bytes);

  [[nodiscard]] const Budget& budget() const { return *budget_; }
  [[nodiscard]] bool overflowed() const { return overflowed_; }

 private:
  bool take_device_room(std::uint64_t bytes);

  const Budget* budget_;
  std::uint64_t device_room_;
  bool overflowed_ = false;
};

}  // namespace belay::detail
