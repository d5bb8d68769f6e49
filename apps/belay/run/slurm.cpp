#include "run/slurm.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <set>
#include <sstream>

namespace belay::tool {
namespace {

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

// A node that is draining still serves the jobs that it has. A star says that it does not answer.
bool is_down(const std::string& state, bool counts_silent) {
  return state.starts_with("down") || state.starts_with("fail") ||
         (counts_silent && state.ends_with('*'));
}

}  // namespace

Words Allocation::find_lost_nodes(const Ask& ask, bool counts_silent) {
  const std::string given = variable("SLURM_JOB_NODELIST");
  if (given.empty()) return {};
  const auto words_from = [&](const Words& command) {
    std::istringstream in(ask(command).value_or(""));
    return Words(std::istream_iterator<std::string>(in), {});
  };
  // Slurm takes a failed node from the job for good, even if it comes back.
  const Words held =
      words_from({"squeue", "--noheader", "--jobs=" + variable("SLURM_JOB_ID"), "--format=%N"});
  const Words states =
      words_from({"sinfo", "--noheader", "--Node",
                  "--nodes=" + (held.empty() ? given : held.front()), "--format=%N %T"});
  if (states.empty()) return {};
  std::set<std::string> usable;
  for (std::size_t at = 0; at + 1 < states.size(); at += 2) {
    if (!is_down(states[at + 1], counts_silent)) usable.insert(states[at]);
  }
  if (up_.empty() && down_.empty()) up_ = words_from({"scontrol", "show", "hostnames", given});
  Words lost;
  std::erase_if(up_, [&](const std::string& node) {
    if (!usable.contains(node)) lost.push_back(node);
    return !usable.contains(node);
  });
  down_.insert(down_.end(), lost.begin(), lost.end());
  return lost;
}

Environment Allocation::environment() const {
  Environment changes;
  if (variable("SLURM_JOB_NODELIST").empty()) return changes;
  // Else the other ranks wait for a dead one.
  if (variable("SLURM_KILL_BAD_EXIT").empty()) changes["SLURM_KILL_BAD_EXIT"] = "1";
  if (down_.empty()) return changes;
  changes["BELAY_DOWN"] = fmt::to_string(fmt::join(down_, ","));
  changes["SLURM_JOB_NODELIST"] = changes["SLURM_NODELIST"] = fmt::to_string(fmt::join(up_, ","));
  changes["SLURM_JOB_NUM_NODES"] = changes["SLURM_NNODES"] = std::to_string(up_.size());
  // These begin with the first node's count, as in "32(x4)".
  for (const char* name : {"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"}) {
    const long each = std::strtol(variable(name).c_str(), nullptr, 10);
    if (each <= 0) continue;
    changes[name] = fmt::format("{}(x{})", each, up_.size());
    if (name == std::string_view("SLURM_TASKS_PER_NODE") && !variable("SLURM_NTASKS").empty())
      changes["SLURM_NTASKS"] = changes["SLURM_NPROCS"] = std::to_string(each * up_.size());
  }
  return changes;
}

Words Allocation::launcher_of_one_per_node() const {
  const std::string nodes =
      down_.empty() ? variable("SLURM_JOB_NUM_NODES") : std::to_string(up_.size());
  if (nodes.empty()) return {};
  return {"srun", "--nodes=" + nodes, "--ntasks=" + nodes, "--ntasks-per-node=1"};
}

}  // namespace belay::tool
