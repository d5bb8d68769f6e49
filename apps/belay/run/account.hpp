#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/launch_watch.hpp"

namespace belay::tool {

enum class Ending { completed, stopped, gave_up, died, hung };

/// Times are seconds since the supervisor began.
struct LaunchRecord {
  Ending ending = Ending::died;
  std::string cause{};
  int status = 0;  ///< Of the command.
  std::optional<Standing> standing{};
  double began = 0;
  double ended = 0;
  double last_progress = 0;
  std::optional<double> first_step_at{};
  double stored_at = 0;  ///< When the state that a relaunch finds was the present one.
};

struct Account {
  std::vector<LaunchRecord> launches;
  Ending ending = Ending::gave_up;
  std::string cause;
  double seconds = 0;
};

/// On standard error, where the job's output is not in the way.
void say(const std::string& line);
std::string describe(const LaunchRecord& launch);
void print(const Account& account, bool json);

}  // namespace belay::tool
