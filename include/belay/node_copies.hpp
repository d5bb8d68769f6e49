#pragma once

#include <mpi.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "belay/export.hpp"
#include "belay/options.hpp"
#include "belay/snapshot_info.hpp"

// The node level from outside a run: what this host holds of this user's runs. Calls are local
// and need no MPI, except for the flush. Not part of belay.hpp.

namespace belay {

struct NodeCopy {
  SnapshotInfo info{};
  int ranks = 0;       ///< That wrote it.
  int ranks_here = 0;  ///< Whose own data is on this host.
  Redundancy redundancy{};
  bool committed = false;
  std::uint64_t bytes = 0;  ///< On this host, parity included.
};

struct NodeDamage {
  std::filesystem::path path{};
  int rank = 0;                           ///< That wrote the file.
  std::string array{};                    ///< Empty if no array is hit.
  std::optional<std::uint64_t> offset{};  ///< Of the damaged block, in that rank's part of it.
  std::string cause{};
};

struct NodeRun {
  std::string name{};      ///< Of its folder on each node.
  std::string identity{};  ///< What that name is a hash of, if a file tells it.
  bool live = false;
  std::uint64_t bytes = 0;
  std::vector<std::filesystem::path> folders{};
  std::vector<NodeCopy> copies{};  ///< Newest first.
  std::vector<NodeDamage> damage{};
};

/// What an empty NodeOptions::directory stands for.
BELAY_API std::filesystem::path default_node_directory();

/// `path` is a NodeOptions::directory, or a folder or file inside one; anything else gives an empty
/// list. Reads only headers.
BELAY_API std::vector<NodeRun> list_node_runs(const std::filesystem::path& path);
/// The same, but checks every byte. Files that a live job rewrites meanwhile are passed over.
BELAY_API std::vector<NodeRun> verify_node_runs(const std::filesystem::path& path);
/// Removes belay's files from the run's folders, and the folders that this empties. Throws
/// ErrorCode::in_use, and removes nothing, if the run is live.
BELAY_API void remove_node_run(const NodeRun& run);

struct FlushedCopy {
  std::filesystem::path path{};
  SnapshotInfo info{};
  bool is_new = false;  ///< Else the folder already had this checkpoint, which is at least as new.
  int rebuilt_ranks = 0;  ///< From parity.
};

/// Collective, with at least one process on each host that has node copies. Writes the newest that
/// can be recovered as a .belay checkpoint, and leaves the node copies as they are. Where there are
/// several runs, `run` is a NodeRun::name; it may be left out for the one that saves to that
/// folder.
BELAY_API FlushedCopy flush_node_copy(MPI_Comm comm, const std::filesystem::path& node_directory,
                                      const std::filesystem::path& disk_directory,
                                      const std::string& run = {});

}  // namespace belay
