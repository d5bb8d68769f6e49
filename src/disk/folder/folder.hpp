#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/log.hpp"
#include "disk/folder/listing.hpp"
#include "disk/folder/names.hpp"
#include "disk/folder/superseded.hpp"
#include "io/claim.hpp"

namespace belay::detail {

/// The folder of a live job, as rank 0 keeps it. No MPI, and one thread at a time.
///
/// It remembers the current checkpoints, so that a commit opens none of them. That keeps HDF5 off
/// the background thread.
class Folder {
 public:
  /// Makes and claims the folder, and removes leftovers.
  Folder(const DiskOptions& options, FileSystem& files, const Log& log);
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  [[nodiscard]] bool was_missing() const { return was_missing_; }
  /// Reads the folder anew. Newest first. Empty if it is gone for good, or has become another
  /// job's.
  const std::vector<ListedCheckpoint>& refresh();
  // See Store for these two.
  std::optional<SnapshotInfo> continue_from(const SnapshotInfo& head);
  [[nodiscard]] bool is_emptied_by(const SnapshotInfo& head);

  /// On the caller's thread, before a write. Makes and claims the folder again if need be.
  void prepare_commit();
  /// The place that this snapshot will have among its run's checkpoints.
  [[nodiscard]] std::uint64_t number_for(const SnapshotInfo& info) const;
  /// Durably gives a complete file its name, and then applies retention. See Store::pin.
  void commit(const std::filesystem::path& partial, ListedCheckpoint entry,
              std::uint64_t pinned_id);
  /// What retention has left for a differential write, or nothing. The caller uses or removes it.
  [[nodiscard]] std::filesystem::path take_spare() { return std::exchange(spare_, {}); }
  /// Returns the name that it found free.
  std::filesystem::path commit_failed(const std::filesystem::path& partial, CheckpointName name);

  void mark_restoring(const std::filesystem::path& file);
  void unmark_restoring(const std::filesystem::path& file);

  /// What went wrong without endangering a checkpoint, since the last call.
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  [[nodiscard]] std::unique_ptr<Claim> claim(const ClaimOptions& how) const;
  const std::vector<ListedCheckpoint>& list();
  void claim_again_if_lost();
  void require_claim() const;
  [[nodiscard]] bool holds(const std::filesystem::path& file) const;
  /// Returns whether the file was still there.
  bool supersede(const ListedCheckpoint& entry, Links& links);
  void apply_retention(std::uint64_t pinned_id);
  void trim_superseded();
  /// Returns false if it has to stay.
  bool remove(const ListedCheckpoint& entry, const Links& links);
  template <class Work>
  void or_warn(std::string_view consequence, Work&& work);

  std::filesystem::path path_;
  std::filesystem::path real_path_;  // Where its links led at first.
  const DiskOptions& options_;
  FileSystem& files_;
  bool was_missing_;
  std::unique_ptr<Claim> claim_;  // Null on a disk that is too full for one.
  Superseded superseded_;
  std::filesystem::path spare_;
  std::optional<std::vector<ListedCheckpoint>> entries_;
  std::uint64_t highest_id_ = 0;  // Seen so far. A later launch has higher ones.
  std::vector<std::string> warnings_;
};

}  // namespace belay::detail
