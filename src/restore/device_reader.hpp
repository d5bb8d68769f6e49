#pragma once

#include <span>

#include "comm/comm.hpp"
#include "io/store.hpp"
#include "mallocplus/device_context.hpp"

namespace belay::detail {

struct DeviceRead {
  ReadRequest request;
  std::uint64_t row_bytes = 0;
  /// The host, where the GPU has no room to stage the array.
  Space space = Space::device;
};

/// Collective. Reads through two pinned buffers of bounded size: one is uploaded while the other is
/// being read into. All ranks list the same arrays.
void read_to_device(const Comm& comm, SnapshotReader& reader, DeviceContext& gpu,
                    std::span<const DeviceRead> reads);

}  // namespace belay::detail
