#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "disk/file_system.hpp"
#include "node/part_format.hpp"

// Node copies as a tool sees them: without MPI, and only what this host has of this user's runs.
// A path is a node directory, a node's folder in it, a run's folder in that, or one file of a slot.

namespace belay::detail {

struct NodeCopy {
  Edition edition;
  bool committed = false;
  int ranks_here = 0;  ///< Whose images this host has.
  std::uint64_t bytes = 0;
};

struct NodeDamage {
  std::filesystem::path path;
  int rank = 0;         ///< That wrote the file.
  std::string array{};  ///< If the damage is in one.
  std::optional<std::uint64_t>
      offset{};  ///< Of the damaged block, in that rank's part of the array.
  std::string cause{};
};

struct NodeRun {
  std::string folder_name;
  std::string identity{};  ///< Empty if no file tells it.
  bool live = false;
  std::uint64_t bytes = 0;
  std::vector<std::filesystem::path> folders{};
  std::vector<NodeCopy> copies{};  ///< Newest first.
  std::vector<NodeDamage> damage{};
};

/// Reads only headers. Empty if there is nothing of the node level at `path`.
std::vector<NodeRun> list_node_runs(const std::filesystem::path& path, FileSystem& files);
/// The same, but reads every byte. Files that a live job rewrites meanwhile are passed over.
std::vector<NodeRun> verify_node_runs(const std::filesystem::path& path, FileSystem& files);
/// Removes the run's own files, and the folders that this empties. Throws in_use for a live run.
void remove_node_run(const NodeRun& run, FileSystem& files);

}  // namespace belay::detail
