#pragma once

#include "levels/snapshot_level.hpp"

namespace belay::detail {

/// A level that outlives the job. It remembers what its store holds, so that going back in memory
/// touches no file.
class StoredLevel final : public SnapshotLevel {
 public:
  StoredLevel(const Comm& comm, std::unique_ptr<Store> store)
      : comm_(comm), store_(std::move(store)) {}

  [[nodiscard]] Level level() const override { return store_->level(); }
  [[nodiscard]] Store& store() const { return *store_; }

  std::optional<Error> save(const SnapshotPtr& snapshot) override;
  [[nodiscard]] bool is_busy() const override { return store_->busy(); }
  [[nodiscard]] bool is_working() const override { return store_->busy() && !store_->ready(); }
  std::optional<Error> advance() override;
  [[nodiscard]] bool takes_more() const override { return !store_->busy(); }
  [[nodiscard]] std::optional<SnapshotInfo> newest() const override { return newest_; }
  [[nodiscard]] bool has_last_save_failed() const { return has_last_save_failed_; }

  [[nodiscard]] bool may_hold_after(std::uint64_t id) const override { return highest_id_ > id; }
  std::vector<Candidate> candidates() override { return store_->candidates(); }
  Copy open(const Candidate& candidate) override { return store_->open(candidate); }

  void abandon(const SnapshotInfo& head) override;
  void pin(std::uint64_t highest_id) override { store_->pin(highest_id); }
  /// Local. The next head may be of another run.
  void forget_what_it_holds() { highest_id_ = UINT64_MAX; }

 private:
  std::optional<Error> note(const std::optional<Error>& error);

  const Comm& comm_;
  std::unique_ptr<Store> store_;
  std::optional<SnapshotInfo> newest_;
  std::optional<SnapshotInfo> before_newest_;
  std::uint64_t highest_id_ = UINT64_MAX;  // A save that failed late may still have left its file.
  bool has_last_save_failed_ = false;
};

}  // namespace belay::detail
