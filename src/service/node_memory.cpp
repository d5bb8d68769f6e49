#include "service/node_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace belay::detail {
namespace {

// Batch systems set the limit on an ancestor of the group that a process is in.
std::uint64_t least_limit_above(const std::filesystem::path& mount, std::filesystem::path group,
                                const char* file) {
  std::uint64_t least = UINT64_MAX;
  for (;; group = group.parent_path()) {
    std::uint64_t limit = 0;
    if (std::ifstream(mount / group.relative_path() / file) >> limit)
      least = std::min(least, limit);
    if (!group.has_relative_path()) return least;
  }
}

}  // namespace

std::uint64_t node_memory_bytes(const std::filesystem::path& root) {
  auto bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const std::filesystem::path mounts = root / "sys/fs/cgroup";
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(groups, number, ':') &&
                                               std::getline(groups, controllers, ':') &&
                                               std::getline(groups, group);) {
    if (controllers.empty()) {
      bytes = std::min(bytes, least_limit_above(mounts, group, "memory.max"));
    } else if (controllers == "memory") {
      bytes = std::min(bytes, least_limit_above(mounts / "memory", group, "memory.limit_in_bytes"));
    }
  }
  return bytes;
}

std::uint64_t budget_of_rank(const Comm& comm, const MemoryOptions& options) {
  if (options.budget_share == 0) return options.budget;
  Comm node = comm.split_by_host();
  const int ranks_here = node.size();
  node.free();
  std::uint64_t share = 0;
  comm.agree([&] {
    const double bytes = options.budget_share * static_cast<double>(node_memory_bytes());
    share = std::max<std::uint64_t>(1, static_cast<std::uint64_t>(bytes / ranks_here));
  });
  return options.budget == 0 ? share : std::min(share, options.budget);
}

}  // namespace belay::detail
