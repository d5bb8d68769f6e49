#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "disk/listing.hpp"
#include "disk/names.hpp"

namespace belay::detail {

/// The folder of a live job, as rank 0 keeps it. No MPI, and one thread at a time.
///
/// It remembers the current checkpoints, so that a commit opens none of them. That keeps HDF5 off
/// the background thread, and the cost of a commit from growing with the folder.
class Folder {
 public:
  /// Makes the folder, takes its lock and removes leftovers.
  Folder(std::filesystem::path path, const DiskOptions& options, FileSystem& files);

  /// Reads the folder anew. Newest first.
  const std::vector<ListedCheckpoint>& refresh();
  // See Store for these two.
  std::optional<SnapshotInfo> continue_from(const SnapshotInfo& head);
  [[nodiscard]] bool is_emptied_by(const SnapshotInfo& head);

  /// The place that this snapshot will have among its run's checkpoints. Call it before commit().
  std::uint64_t number_for(const SnapshotInfo& info);
  /// Durably gives a complete file its name, and then applies retention.
  void commit(const std::filesystem::path& partial, ListedCheckpoint entry);
  /// Returns the name that it found free.
  std::filesystem::path commit_failed(const std::filesystem::path& partial, CheckpointName name);

  void mark_restoring(const std::filesystem::path& file);
  void unmark_restoring(const std::filesystem::path& file);

  /// What went wrong without endangering a checkpoint, since the last call.
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  std::vector<ListedCheckpoint>& entries();
  [[nodiscard]] bool holds(const std::filesystem::path& file) const;
  [[nodiscard]] std::filesystem::path free_name(const std::filesystem::path& folder,
                                                CheckpointName name) const;
  /// Makes that folder if it is missing.
  std::filesystem::path superseded_path(const std::filesystem::path& file);
  /// Returns whether the file was still there.
  bool supersede(const ListedCheckpoint& entry);
  void supersede_subfiles(const ListedCheckpoint& entry);
  void sync_moves();
  void apply_retention();
  void remove(const ListedCheckpoint& entry);
  template <class Work>
  void or_warn(std::string_view consequence, Work&& work);

  std::filesystem::path path_;
  const DiskOptions& options_;
  FileSystem& files_;
  std::unique_ptr<FileLock> lock_;
  std::optional<std::vector<ListedCheckpoint>> entries_;
  bool moves_unsynced_ = false;
  std::vector<std::string> warnings_;
};

}  // namespace belay::detail
