#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "commands.hpp"

namespace belay::tool {

using Environment = std::map<std::string, std::string>;

/// A command and all that it starts on this host. A keeper process stands between them and us. It
/// adopts orphans, and ends them all once the command has exited, we ask it to, or we are killed.
class ProcessTree {
 public:
  /// `output` becomes the command's standard output. Throws if it cannot be started. If we are
  /// killed, the keeper removes the folder `litter`.
  ProcessTree(const Words& command, const Environment& extra, int output,
              const std::filesystem::path& litter = {});
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  ~ProcessTree() { end(); }

  /// Once all are gone: the command's exit code, or 128 plus the signal that ended it.
  [[nodiscard]] std::optional<int> status();
  /// Returns the status.
  int end();

 private:
  void reap(int flags);

  pid_t keeper_ = 0;
  std::optional<int> status_;
};

/// From now on, the signals that ask for a stop wait for next_signal().
void hold_signals();
/// Waits for one of them or for a child's end. Returns the former, or 0.
int next_signal(double seconds);

/// On a clock that only goes forward.
double now();

}  // namespace belay::tool
