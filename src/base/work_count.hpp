#pragma once

#include <atomic>
#include <cstdint>

namespace belay::detail {

/// Rises while this process gets on with a save or a restore, so that a long one is not taken for
/// a hang.
inline constinit std::atomic<std::uint64_t> work_count = 0;

inline void count_work() { work_count.fetch_add(1, std::memory_order_relaxed); }

}  // namespace belay::detail
