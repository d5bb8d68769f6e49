#pragma once

#include <cstdint>
#include <optional>

namespace belay::detail {

/// When the process began, in clock ticks since the host booted. Nothing if it has ended, and 0 if
/// it lives but the system does not say more.
std::optional<std::uint64_t> start_tick_of(std::int64_t pid);

}  // namespace belay::detail
