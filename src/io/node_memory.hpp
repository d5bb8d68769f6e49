#pragma once

#include <cstdint>
#include <filesystem>

#include "belay/options.hpp"
#include "comm/comm.hpp"

namespace belay::detail {

/// This node's memory, or less if the job's control group has a limit. `root` stands for "/".
std::uint64_t node_memory_bytes(const std::filesystem::path& root = "/");
/// How much of that can still be taken without calling up the OOM killer.
std::uint64_t spare_memory_bytes(const std::filesystem::path& root = "/");

/// Collective. This rank's memory budget in bytes, or 0 if there is none.
std::uint64_t budget_of_rank(const Comm& comm, const MemoryOptions& options);

}  // namespace belay::detail
