#pragma once

#include "base/strides.hpp"
#include "device/batch.hpp"
#include "device/portable.hpp"

// One team of threads moves one piece of a patch between its array and a row.

namespace belay::detail::strided_kernel {

inline constexpr unsigned threads = 256;

template <class Unit>
BELAY_PORTABLE void move_units(const StridedJob& job, unsigned thread) {
  const auto step = static_cast<std::uint32_t>(sizeof(Unit));
  for (std::uint32_t at = thread * step; at < job.bytes; at += threads * step) {
    std::byte* place = job.patch + (at % job.element_bytes) +
                       strided_offset(job.first_element + (at / job.element_bytes),
                                      job.extents.data(), job.strides.data(), job.dimensions);
    if (job.scatters) {
      store_aligned(place, load_aligned<Unit>(job.row + at));
    } else {
      store_aligned(job.row + at, load_aligned<Unit>(place));
    }
  }
}

BELAY_PORTABLE void run_thread(const StridedJob& job, unsigned thread) {
  const auto all = reinterpret_cast<std::uintptr_t>(job.patch) |
                   reinterpret_cast<std::uintptr_t>(job.row) | job.element_bytes;
  if (all % sizeof(std::uint64_t) == 0) {
    move_units<std::uint64_t>(job, thread);
  } else if (all % sizeof(std::uint32_t) == 0) {
    move_units<std::uint32_t>(job, thread);
  } else {
    move_units<std::uint8_t>(job, thread);
  }
}

}  // namespace belay::detail::strided_kernel
