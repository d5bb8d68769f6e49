#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "belay/options.hpp"

namespace belay::detail {

/// Says a thing once: all ranks may call it, and only rank 0 speaks. Not for background threads.
class Log {
 public:
  Log(Logger logger, int rank) : logger_(std::move(logger)), speaks_(rank == 0) {}

  // These never throw, even for want of memory.
  template <class... Args>
  void info(fmt::format_string<Args...> format, const Args&... args) const {
    say(Severity::info, format, fmt::make_format_args(args...));
  }
  template <class... Args>
  void warning(fmt::format_string<Args...> format, const Args&... args) const {
    say(Severity::warning, format, fmt::make_format_args(args...));
  }

 private:
  void say(Severity severity, fmt::string_view format, fmt::format_args args) const;

  Logger logger_;
  bool speaks_;
};

}  // namespace belay::detail
