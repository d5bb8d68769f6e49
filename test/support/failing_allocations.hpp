#pragma once

#include <atomic>
#include <cstdint>

// Steers the operator new of failing_allocations.cpp, which a test links as
// belay_failing_allocations.

namespace belay::test {

inline std::atomic<bool> is_armed = false;
/// While it is armed, the one after this many fails.
inline std::atomic<std::int64_t> allocations_left = 0;
inline std::atomic<bool> stays_out_of_memory = false;

}  // namespace belay::test
