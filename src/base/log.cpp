#include "base/log.hpp"

#include <cstdio>
#include <tuple>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace belay::detail {

void Log::say(Severity severity, std::string_view message) const {
  if (!speaks_) return;
  // A logger that throws on rank 0 alone would leave the other ranks waiting.
  std::ignore = attempt([&] {
    if (logger_) {
      logger_(severity, printable(message));
    } else if (severity == Severity::warning) {
      fmt::print(stderr, "belay: warning: {}\n", printable(message));
    }
  });
}

}  // namespace belay::detail
