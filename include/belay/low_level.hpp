#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "belay/export.hpp"

/// For putting another checkpoint interface on top of belay. Not part of belay.hpp.
namespace belay {

class Service;

/// Local. Whether this is plain memory of a GPU. It starts no CUDA in a process that uses none.
BELAY_API bool is_on_device(const void* address);

/// Local. Verifies this rank's part of one array in one of Service::snapshots(), and only then
/// copies it to `destination`, which has its size and may be on the GPU. A compressed snapshot is
/// unpacked for this, outside the budget. If the array is damaged, unknown or of another size, it
/// throws and leaves `destination` as it was.
BELAY_API void read_from_snapshot(Service& service, std::uint64_t id, std::string_view array,
                                  std::span<std::byte> destination);

}  // namespace belay
