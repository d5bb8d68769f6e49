#include "io/node_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <vector>

namespace belay::detail {
namespace {

using Path = std::filesystem::path;

struct LimitedGroup {
  Path folder;
  std::uint64_t limit;
  bool is_version_2;
};

// Batch systems set the limit on an ancestor of the group that a process is in.
std::vector<LimitedGroup> limited_groups(const Path& root, std::uint64_t below) {
  std::vector<LimitedGroup> found;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, name; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, name);) {
    if (!controllers.empty() && controllers != "memory") continue;
    for (Path group = name;; group = group.parent_path()) {
      // libstdc++ 12 frees twice if it runs out of memory while appending to a path that ends in a
      // slash.
      Path folder = root / "sys/fs/cgroup";
      for (const Path& part : {Path(controllers), group.relative_path()}) {
        if (!part.empty()) folder /= part;
      }
      LimitedGroup limited{std::move(folder), 0, controllers.empty()};
      std::ifstream file(limited.folder /
                         (limited.is_version_2 ? "memory.max" : "memory.limit_in_bytes"));
      if (file >> limited.limit && limited.limit < below) found.push_back(limited);
      if (!group.has_relative_path()) break;
    }
  }
  return found;
}

// Of the lines "KEY NUMBER ..." whose keys are these.
std::optional<std::uint64_t> sum_of_lines(const Path& path,
                                          std::initializer_list<std::string_view> keys) {
  std::optional<std::uint64_t> sum;
  std::ifstream file(path);
  std::string key;
  for (std::uint64_t number = 0; file >> key >> number;) {
    if (std::ranges::find(keys, key) != keys.end()) sum = sum.value_or(0) + number;
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return sum;
}

std::uint64_t physical_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

// Some is left for the application, and for other ranks that are reserving at this moment.
std::uint64_t less_margin(std::uint64_t bytes, std::uint64_t limit) {
  const std::uint64_t margin = std::clamp<std::uint64_t>(limit / 32, 8U << 20U, 512U << 20U);
  return bytes - std::min(bytes, margin);
}

}  // namespace

std::uint64_t node_memory_bytes(const Path& root) {
  std::uint64_t bytes = physical_bytes();
  for (const LimitedGroup& group : limited_groups(root, bytes))
    bytes = std::min(bytes, group.limit);
  return bytes;
}

std::uint64_t spare_memory_bytes(const Path& root) {
  const auto kibibytes = sum_of_lines(root / "proc/meminfo", {"MemAvailable:", "SwapFree:"});
  std::uint64_t spare = kibibytes ? less_margin(*kibibytes << 10U, physical_bytes()) : UINT64_MAX;
  for (const auto& [folder, limit, is_version_2] : limited_groups(root, physical_bytes())) {
    std::uint64_t used = 0;
    std::ifstream(folder / (is_version_2 ? "memory.current" : "memory.usage_in_bytes")) >> used;
    // The kernel would drop these caches before it kills.
    const auto caches =
        is_version_2
            ? sum_of_lines(folder / "memory.stat",
                           {"active_file", "inactive_file", "slab_reclaimable"})
            : sum_of_lines(folder / "memory.stat", {"total_active_file", "total_inactive_file"});
    used -= std::min(used, caches.value_or(0));
    spare = std::min(spare, less_margin(limit - std::min(limit, used), limit));
  }
  return spare;
}

std::uint64_t budget_of_rank(const Comm& comm, const MemoryOptions& options) {
  if (options.budget_share == 0) return options.budget;
  Comm node = comm.split_into_nodes();
  const int ranks_here = node.size();
  node.free();
  const double bytes = options.budget_share * static_cast<double>(node_memory_bytes());
  const auto share = std::max<std::uint64_t>(1, static_cast<std::uint64_t>(bytes / ranks_here));
  return options.budget == 0 ? share : std::min(share, options.budget);
}

}  // namespace belay::detail
