#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace belay::detail {

bool is_utf8(std::string_view text);

/// `text` with control characters and stray bytes as \xNN, so that it stays on one line.
std::string printable(std::string_view text);

/// printable(text), as a JSON string with its quotes.
std::string json_string(std::string_view text);

/// For example "3.20 ms" or "41.0 s".
std::string format_seconds(double seconds);

/// For example "512 B" or "1.50 GiB".
std::string format_bytes(std::uint64_t bytes);

}  // namespace belay::detail
