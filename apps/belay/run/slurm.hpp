#pragma once

#include <functional>
#include <optional>

#include "run/process_tree.hpp"

namespace belay::tool {

/// The nodes of the Slurm job that we run in. Outside one, it changes nothing.
class Allocation {
 public:
  /// Runs a command, and returns its output if it succeeds.
  using Ask = std::function<std::optional<std::string>(const Words&)>;

  /// Asks Slurm, and returns the nodes that have gone down since the last time.
  Words find_lost_nodes(const Ask& ask, bool counts_silent);
  [[nodiscard]] bool has_nodes_left() const { return down_.empty() || !up_.empty(); }

  /// What makes launchers leave out the nodes that are down.
  [[nodiscard]] Environment environment() const;
  [[nodiscard]] Words launcher_of_one_per_node() const;

 private:
  Words up_;
  Words down_;
};

}  // namespace belay::tool
