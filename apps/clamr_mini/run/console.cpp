#include "run/console.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstdio>

namespace clamr {

void Console::print(std::string_view text) const {
  if (!speaks_) return;
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void Console::warn(std::string_view message) const {
  if (!speaks_) return;
  std::fprintf(stderr, "clamr_mini: %.*s\n", static_cast<int>(message.size()), message.data());
}

std::string duration_text(double seconds) {
  constexpr double minute = 60;
  constexpr double hour = 3600;
  constexpr double day = 86400;
  if (seconds < 0.9995e-3) return fmt::format("{:.0f} us", 1e6 * seconds);
  if (seconds < 0.9995) return fmt::format("{:.3g} ms", 1e3 * seconds);
  if (seconds < minute) return fmt::format("{:.3g} s", seconds);
  const auto parts = [&](double large, const char* large_name, double small, const char* name) {
    return fmt::format("{:.0f} {} {:02.0f} {}", std::floor(seconds / large), large_name,
                       std::floor(std::fmod(seconds, large) / small), name);
  };
  if (seconds < hour) return parts(minute, "min", 1, "s");
  if (seconds < day) return parts(hour, "h", minute, "min");
  return fmt::format("{:.3g} days", seconds / day);
}

}  // namespace clamr
