#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "belay/options.hpp"

// Values as people type them. Letter case does not matter, and a unit may follow with or without a
// space. Anything else, and anything ambiguous such as "1,000", throws ErrorCode::invalid_argument.

namespace belay::detail {

std::string lowercase(std::string_view text);
std::string_view trimmed(std::string_view text);

bool parse_switch(std::string_view text);
/// "500", "1e6" or "10.0".
std::int64_t parse_whole(std::string_view text, std::int64_t min, std::int64_t max);
/// "4096", "2 GiB" or "1.5 GB". A bare K, M, G or T is binary, as batch systems have it.
std::uint64_t parse_bytes(std::string_view text);
/// "never", "500", "auto", "500 steps", "10 min" or "1:30:00".
Interval parse_interval(std::string_view text);
/// "90", "90 s", "12 h" or "1-12:00:00". "none" is zero.
Seconds parse_time(std::string_view text);
/// "5%" or "0.05": above zero, and at most one.
double parse_share(std::string_view text);

std::string format_interval(const Interval& interval);

}  // namespace belay::detail
