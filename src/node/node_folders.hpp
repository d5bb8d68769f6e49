#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/log.hpp"
#include "belay/options.hpp"
#include "comm/comm.hpp"
#include "io/claim.hpp"
#include "io/file_system.hpp"

namespace belay::detail {

/// The nodes of a job, and the folders of its run. A node's first rank claims the node's own
/// folder, and adopts those that the host has from launches in which it had another index.
class NodeFolders {
 public:
  using Path = std::filesystem::path;

  /// Collective. Throws in_use if a live job has the same identity.
  NodeFolders(const Comm& comm, const Options& options, const Log& log, FileSystem& files);

  [[nodiscard]] const std::string& identity() const { return identity_; }
  /// Stands for the folders of all nodes, in messages.
  [[nodiscard]] Path pattern() const;
  [[nodiscard]] const Path& own() const { return folders_.front(); }
  /// This node's own, and those that it has adopted.
  [[nodiscard]] const std::vector<Path>& all() const { return folders_; }

  [[nodiscard]] const std::vector<int>& node_of() const { return node_of_; }
  [[nodiscard]] bool leads() const { return mates_.front() == rank_; }
  /// Whether this rank looks after the files that `writer` has left on this node.
  [[nodiscard]] bool keeps(int writer) const;

  /// Local. Makes and claims the node's own folder again if someone has removed it.
  void mend();
  /// Whether mend() has found the claim gone, so that another job may have been here.
  [[nodiscard]] bool was_lost() const { return was_lost_; }
  /// Local. Says what has come of that. Another job's folder stays lost.
  void settle(bool is_ours);
  /// Local. Gives up the folders, and removes those that are empty.
  void release() { held_.clear(); }

 private:
  struct HeldFolder {
    explicit HeldFolder(Path folder) : path(std::move(folder)) {}
    ~HeldFolder();

    Path path;
    std::unique_ptr<Claim> claim;
  };

  void claim(HeldFolder& folder) const;
  void adopt_others(const Comm& comm, bool adopts);

  FileSystem& files_;
  int rank_;
  Path root_;
  std::string identity_;
  ClaimOptions claiming_;
  std::vector<int> node_of_;
  std::vector<int> mates_;
  std::vector<Path> folders_;
  std::deque<HeldFolder> held_;
  bool was_lost_ = false;
};

/// The folders of one run under `root` that belong to this user, or of all runs if `run` is empty.
std::vector<std::filesystem::path> find_run_folders(FileSystem& files,
                                                    const std::filesystem::path& root,
                                                    const std::string& run);
/// The same for all runs, where `path` may also be the folder of one node or of one run.
std::vector<std::filesystem::path> run_folders_at(const std::filesystem::path& path,
                                                  FileSystem& files);
using RefusedFolders = std::vector<std::pair<std::filesystem::path, Error>>;
/// Collective. Throws the refusal of any claim that another launch holds. See ClaimOptions::launch.
void require_own_launch(const Comm& comm, const RefusedFolders& refused, const std::string& launch);
/// Removes a run's folder if it is empty, and then likewise its node's.
void remove_if_empty(const std::filesystem::path& folder);

}  // namespace belay::detail
