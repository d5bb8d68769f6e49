#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/comm.hpp"
#include "belay/options.hpp"
#include "disk/file_system.hpp"

namespace belay::detail {

/// The nodes of a job, and the folders of its run. A node's first rank locks the node's own folder,
/// and adopts those that the host has from launches in which it had another index.
class NodeFolders {
 public:
  using Path = std::filesystem::path;

  /// Collective. Throws in_use if a live job has the same identity.
  NodeFolders(const Comm& comm, const Options& options, FileSystem& files);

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

  /// Local. Makes the node's own folder again if someone has removed it.
  void mend();
  /// Local. Unlocks the folders, and removes those that are empty.
  void release() { claims_.clear(); }

 private:
  class Claim {
   public:
    Claim(FileSystem& files, Path folder, const std::string& launch);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

   private:
    Path folder_;
    std::unique_ptr<FileLock> lock_;
  };

  void claim_own();
  /// Returns those that someone else holds.
  std::vector<Path> adopt_others();
  void require_ours(const Path& folder) const;
  void claim_all(const Comm& comm, const Comm& node);

  FileSystem& files_;
  int rank_;
  Path root_;
  std::string identity_;
  std::string launch_;  // Written into our locks, to tell them from another job's.
  std::vector<int> node_of_;
  std::vector<int> mates_;
  std::vector<Path> folders_;
  std::vector<std::unique_ptr<Claim>> claims_;
};

/// The folders of one run under `root` that belong to this user, or of all runs if `run` is empty.
std::vector<std::filesystem::path> find_run_folders(FileSystem& files,
                                                    const std::filesystem::path& root,
                                                    const std::string& run);
/// Removes a run's folder if it is empty, and then likewise its node's.
void remove_if_empty(const std::filesystem::path& folder);

}  // namespace belay::detail
