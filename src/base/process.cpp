#include "base/process.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <sstream>

namespace belay::detail {

std::optional<std::uint64_t> start_tick_of(std::int64_t pid) {
  if (::kill(static_cast<pid_t>(pid), 0) != 0 && errno == ESRCH) return std::nullopt;
  std::string stat;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), stat, '\0');
  // The second field is the program's name, in parentheses, which may hold anything.
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string word;
  if (fields >> word && (word == "Z" || word == "X")) return std::nullopt;
  constexpr int start_field = 22;
  for (int field = 4; field < start_field; ++field) fields >> word;
  std::uint64_t ticks = 0;
  fields >> ticks;
  return ticks;
}

}  // namespace belay::detail
