#pragma once

#include <string_view>
#include <utility>

#include "belay/options.hpp"

namespace belay::detail {

/// Says a thing once: all ranks may call it, and only rank 0 speaks. Not for background threads.
class Log {
 public:
  Log(Logger logger, int rank) : logger_(std::move(logger)), speaks_(rank == 0) {}

  void info(std::string_view message) const { say(Severity::info, message); }
  void warning(std::string_view message) const { say(Severity::warning, message); }

 private:
  void say(Severity severity, std::string_view message) const;

  Logger logger_;
  bool speaks_;
};

}  // namespace belay::detail
