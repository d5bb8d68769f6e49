#include "disk/disk_store.hpp"

#include "base/message.hpp"
#include "base/text.hpp"
#include "disk/checkpoint_write.hpp"
#include "disk/folder.hpp"
#include "disk/shared_reader.hpp"

namespace belay::detail {
namespace {

// The application may change its working folder later.
std::filesystem::path anchored(const std::filesystem::path& folder) {
  if (folder.empty()) fail(ErrorCode::invalid_argument, "the checkpoint folder has no name");
  std::error_code error;
  std::filesystem::path path = std::filesystem::absolute(folder, error);
  if (error) fail(ErrorCode::io_failed, {.path = folder}, "cannot find it: {}", error.message());
  return path.has_filename() ? path : path.parent_path();
}

class FolderStore final : public DiskStore {
 public:
  FolderStore(const Comm& comm, DiskOptions options, Log log, FileSystem& files)
      : comm_(comm), options_(std::move(options)), log_(std::move(log)), files_(files) {
    comm_.agree([&] {
      validate_write_options(options_);
      if (comm_.rank() != 0) return;
      options_.directory = anchored(options_.directory);
      folder_.emplace(options_.directory, options_, files_);
    });
    options_.directory = comm_.broadcast(options_.directory, 0);
    pass_on_warnings();
    threading_ = threading_for(comm_, options_.background);
    node_ = node_key(comm_, options_);
    write_comm_ = comm_.duplicate();
  }

  Level level() const override { return Level::disk; }
  bool busy() const override { return write_.has_value(); }
  double background_seconds() const override { return background_seconds_; }

  void save(std::shared_ptr<const SnapshotView> snapshot) override {
    require_idle();
    WriteOrder order = order_for(*snapshot, false);
    std::optional<Error> unlisted;
    if (folder_) {
      unlisted = attempt([&] { order.number = folder_->number_for(snapshot->manifest().info); });
    }
    order.permanent = options_.keep_every > 0 && order.number % options_.keep_every == 0;
    // The folder is nearly always known already, so a failure to list it is not worth a collective.
    order.publish = [this, unlisted](const Draft& draft) {
      if (unlisted) throw Error(*unlisted);
      const Contents& contents = draft.catalog.contents;
      folder_->commit(draft.partial, {.path = draft.order.target,
                                      .info = contents.info,
                                      .ranks = contents.ranks,
                                      .storage = storage_of(draft.header, draft.catalog,
                                                            files_.status(draft.partial).bytes)});
    };
    snapshot_ = std::move(snapshot);
    write_.emplace(*write_comm_, std::move(order), threading_);
    release_snapshot_if_written();
  }

  bool ready() const override {
    release_snapshot_if_written();
    return !write_ || write_->ready();
  }

  void advance() override {
    if (!write_) return;
    bool committed = false;
    const auto error = attempt([&] { committed = write_->advance(); });
    release_snapshot_if_written();
    if (!error && !committed) return;
    background_seconds_ += write_->background_seconds();
    write_.reset();
    snapshot_.reset();
    pass_on_warnings();
    if (error) throw Error(*error);
  }

  void save_post_mortem(const SnapshotView& snapshot) override {
    require_idle();
    WriteOrder order = order_for(snapshot, true);
    std::filesystem::path stored;
    order.publish = [&](const Draft& draft) {
      stored = folder_->commit_failed(draft.partial, name_of(snapshot, true));
    };
    CheckpointWrite(*write_comm_, std::move(order), Threading::caller).advance();
    log_.info(fmt::format("the failed state is in {}", printable(stored.string())));
  }

  std::vector<Candidate> candidates() override {
    require_idle();
    return share_candidates(comm_, [&] { return folder_->refresh(); });
  }

  std::unique_ptr<SnapshotReader> open(const Candidate& candidate) override {
    return open_checkpoint(comm_, candidate.path, files_, options_.read_retries);
  }

  void begin_restore(const Candidate& candidate) override {
    in_folder([&] { folder_->mark_restoring(candidate.path); });
  }

  void end_restore(const Candidate& candidate) override {
    // The mark stays unless every rank has got this far.
    comm_.agree_on(std::nullopt);
    in_folder([&] { folder_->unmark_restoring(candidate.path); });
  }

  std::optional<SnapshotInfo> continue_from(const SnapshotInfo& head) override {
    std::optional<SnapshotInfo> newest;
    in_folder([&] { newest = folder_->continue_from(head); });
    MessageWriter out;
    out.put(newest.has_value()).put(newest.value_or(SnapshotInfo{}));
    MessageReader in(comm_.broadcast(out.bytes(), 0));
    return in.get<bool>() ? std::optional(in.get<SnapshotInfo>()) : std::nullopt;
  }

  bool is_emptied_by(const SnapshotInfo& head) override {
    bool is_emptied = false;
    in_folder([&] { is_emptied = folder_->is_emptied_by(head); });
    return comm_.any(is_emptied);
  }

  void close(bool /*run_completed*/) override {
    if (!write_comm_) return;
    in_folder([&] { folder_.reset(); });
    write_comm_->free();
    write_comm_.reset();
  }

 private:
  void require_idle() const {
    if (!write_comm_) fail(ErrorCode::invalid_call, "the disk level is closed");
    if (busy()) fail(ErrorCode::invalid_call, "a checkpoint is still being written");
  }

  /// Rank 0 does the work, and all ranks wait for it and share its error.
  template <class Work>
  void in_folder(Work&& work) {
    require_idle();
    comm_.agree([&] {
      if (folder_) std::forward<Work>(work)();
    });
    pass_on_warnings();
  }

  void pass_on_warnings() {
    if (!folder_) return;
    for (const std::string& warning : folder_->take_warnings()) log_.warning(warning);
  }

  void release_snapshot_if_written() const {
    if (write_ && write_->done_with_views()) snapshot_.reset();
  }

  CheckpointName name_of(const SnapshotView& snapshot, bool failed) const {
    return {snapshot.manifest().info.step, options_.format, failed};
  }

  WriteOrder order_for(const SnapshotView& snapshot, bool failed) const {
    return {.views = {&snapshot},
            .target = options_.directory / name_of(snapshot, failed).text(),
            .options = options_,
            .files = files_,
            .self = self_.handle(),
            .node = node_};
  }

  Comm comm_;
  DiskOptions options_;
  Log log_;
  FileSystem& files_;
  Threading threading_ = Threading::caller;
  std::int64_t node_ = 0;
  SelfComm self_;
  std::optional<Comm> write_comm_;  // Empty once closed.
  std::optional<Folder> folder_;    // On rank 0. While a write runs, it is that write's.
  double background_seconds_ = 0;
  mutable std::shared_ptr<const SnapshotView> snapshot_;
  std::optional<CheckpointWrite> write_;  // Last, so that it stops before the rest goes.
};

}  // namespace

std::unique_ptr<DiskStore> make_disk_store(const Comm& comm, const DiskOptions& options,
                                           const Log& log, FileSystem& files) {
  return std::make_unique<FolderStore>(comm, options, log, files);
}

}  // namespace belay::detail
