#pragma once

#include "base/log.hpp"
#include "disk/draft.hpp"
#include "disk/folder/folder.hpp"
#include "io/mpi_file.hpp"
#include "io/store.hpp"

namespace belay::detail {

/// The checkpoints of one folder. The communicator and the file system must outlive it.
class DiskStore final : public Store {
 public:
  /// Collective. Makes and claims the folder, and removes what dead jobs left unfinished.
  DiskStore(const Comm& comm, const DiskOptions& options, const Log& log, FileSystem& files);
  ~DiskStore() override;

  [[nodiscard]] Level level() const override { return Level::disk; }
  [[nodiscard]] const std::filesystem::path& folder() const override { return options_.directory; }
  std::vector<Candidate> candidates() override;
  std::unique_ptr<SnapshotReader> open(const Candidate& candidate) override;
  void begin_restore(const Candidate& candidate) override;
  void end_restore(const Candidate& candidate) override;
  std::optional<SnapshotInfo> continue_from(const SnapshotInfo& head) override;
  bool is_emptied_by(const SnapshotInfo& head) override;

  /// Synchronous, and only if !busy(). Its name is never resumed, removed or overwritten.
  void save_failed_state(const SnapshotView& snapshot);
  /// Synchronous, and only if !busy(). Each rank stands for one or more writers in a row.
  void save_from(std::span<const SnapshotView* const> writers);
  /// Whether this launch has had to make the folder.
  [[nodiscard]] bool was_missing() const;

 private:
  void prepare_save() override;
  std::vector<Phase> plan_save(const SnapshotView& snapshot, SaveFlags& flags) override;
  bool end_save(std::optional<Error>& error) override;
  void release() override { folder_.reset(); }

  void give_up_compression_without_locks();
  /// Rank 0 does the work, and all ranks wait for it and share its error.
  template <class Work>
  void in_folder(Work&& work);
  void pass_on_warnings();
  [[nodiscard]] CheckpointName name_of(const SnapshotView& snapshot) const;
  [[nodiscard]] WriteOrder order_for(const SnapshotView& snapshot, SaveFlags& flags) const;
  [[nodiscard]] WriteOrder order_to_commit(const SnapshotView& snapshot, SaveFlags& flags);

  DiskOptions options_;
  Log log_;
  FileSystem& files_;
  std::int64_t node_ = 0;
  SelfComm self_;
  std::optional<Folder> folder_;  // On rank 0. While a write runs, it is that write's.
  std::optional<Error> folder_error_;
  std::optional<Draft> draft_;
  WriteHistory history_;
};

}  // namespace belay::detail
