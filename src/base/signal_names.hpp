#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// The signals that may stop a run, by name.

namespace belay::detail {

/// "none", "TERM USR1" or "SIGTERM, SIGUSR1". Throws for one that cannot ask for a stop.
std::vector<int> parse_signals(std::string_view text);
std::string format_signals(std::span<const int> signals);

}  // namespace belay::detail
