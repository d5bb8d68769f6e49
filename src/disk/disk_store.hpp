#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "base/comm.hpp"
#include "base/log.hpp"
#include "base/store.hpp"
#include "belay/options.hpp"
#include "disk/file_system.hpp"

// All of these are collective. The communicator and the file system must outlive what they return.

namespace belay::detail {

/// A save that is not in the background is still ended by advance(), which reports its failure.
class DiskStore : public Store {
 public:
  /// Synchronous, and only if !busy(). Stores a failed state under a name that is never resumed,
  /// removed or overwritten.
  virtual void save_post_mortem(const SnapshotView& snapshot) = 0;
};

/// Makes the folder, takes its lock and removes what dead jobs left unfinished.
std::unique_ptr<DiskStore> make_disk_store(const Comm& comm, const DiskOptions& options,
                                           const Log& log, FileSystem& files);

/// The checkpoints of a folder, newest first and without failed states, or the one file that is
/// named, failed or not. Changes nothing and takes no lock. A missing path is
/// ErrorCode::nothing_to_restore.
std::vector<Candidate> find_checkpoints(const Comm& comm,
                                        const std::filesystem::path& file_or_folder,
                                        FileSystem& files, int read_retries);

/// Tells the format from the content.
std::unique_ptr<SnapshotReader> open_checkpoint(const Comm& comm, const std::filesystem::path& file,
                                                FileSystem& files, int read_retries);

}  // namespace belay::detail
