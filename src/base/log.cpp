#include "base/log.hpp"

#include <cstdio>
#include <tuple>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "base/text.hpp"

namespace belay::detail {

void Log::say(Severity severity, fmt::string_view format, fmt::format_args args) const {
  if (!speaks_) return;
  // A logger that throws on rank 0 alone would leave the other ranks waiting.
  std::ignore = attempt([&] {
    const std::string message = printable(fmt::vformat(format, args));
    if (logger_) {
      call_application(logger_, severity, message);
    } else if (severity == Severity::warning) {
      fmt::print(stderr, "belay: warning: {}\n", message);
    }
  });
}

}  // namespace belay::detail
