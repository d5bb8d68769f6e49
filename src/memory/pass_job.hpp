#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/array_spec.hpp"
#include "mallocplus/device_context.hpp"
#include "mallocplus/live_patches.hpp"

namespace belay::detail {

inline constexpr std::uint64_t nowhere = UINT64_MAX;

struct Summand;

/// The part of one array, or of one piece of a patch, in a pass. Whatever is null is left out.
struct PassJob {
  const ArraySpec* spec = nullptr;
  std::span<const std::byte> source{};
  std::byte* destination = nullptr;
  std::uint64_t* checksums = nullptr;       ///< To be filled in.
  const std::uint64_t* expected = nullptr;  ///< To be compared.
  bool check = false;                       ///< Run the spec's checks.

  Space source_space = Space::host;
  /// A copy from the host to the device does nothing else.
  Space destination_space = Space::host;
  DeviceContext* gpu = nullptr;  ///< Set if either side is on the device.
  /// That it reads. If this is strided, only the length of `source` counts.
  const LivePatch* patch = nullptr;
  /// A strided patch in place of `destination`. The job then does nothing but copy.
  const LivePatch* target = nullptr;
  std::uint64_t patch_offset = 0;  ///< Of the piece, in bytes.
  std::size_t plane = 0;           ///< Of a field: the one that the piece lies in.
  const std::vector<Summand>* summands = nullptr;

  /// If the elements take turns with their checks, it counts whole turns.
  std::uint64_t first_bad_element = nowhere;
  std::uint64_t first_damaged_block = nowhere;

  [[nodiscard]] bool gathers() const { return patch != nullptr && patch->is_strided; }
};

}  // namespace belay::detail
