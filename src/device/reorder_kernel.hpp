#pragma once

#include <type_traits>

#include "base/scalar_dispatch.hpp"
#include "device/batch.hpp"
#include "device/portable.hpp"

// The work of one thread in a gather or a renumbering.

namespace belay::detail::reorder_kernel {

/// Rows move in words where they can.
BELAY_PORTABLE std::uint64_t unit_bytes(const Gather& gather) {
  const auto all = reinterpret_cast<std::uintptr_t>(gather.source) |
                   reinterpret_cast<std::uintptr_t>(gather.destination) | gather.row_bytes;
  return all % sizeof(std::uint32_t) == 0 ? sizeof(std::uint32_t) : 1;
}

BELAY_PORTABLE std::uint64_t items(const Gather& gather) {
  return gather.rows * gather.row_bytes / unit_bytes(gather);
}

BELAY_PORTABLE void run_item(const Gather& gather, std::uint64_t item) {
  const std::uint64_t to = item * unit_bytes(gather);
  const std::byte* from = gather.source + (gather.order[to / gather.row_bytes] * gather.row_bytes) +
                          (to % gather.row_bytes);
  if (unit_bytes(gather) == 1) {
    gather.destination[to] = *from;
  } else {
    store_aligned(gather.destination + to, load_aligned<std::uint32_t>(from));
  }
}

BELAY_PORTABLE std::uint64_t items(const Renumber& renumber) { return renumber.count; }

BELAY_PORTABLE void run_item(const Renumber& renumber, std::uint64_t item) {
  with_scalar(renumber.scalar, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (std::is_integral_v<T>) {
      std::byte* place = renumber.values + (item * sizeof(T));
      // A negative value becomes too large to be a row.
      const auto row = static_cast<std::uint64_t>(load_aligned<T>(place));
      if (row < renumber.rows) store_aligned(place, static_cast<T>(renumber.new_rows[row]));
    }
  });
}

}  // namespace belay::detail::reorder_kernel
