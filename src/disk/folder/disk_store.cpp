#include "disk/folder/disk_store.hpp"

#include "comm/message.hpp"
#include "disk/checkpoint_write.hpp"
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

}  // namespace

DiskStore::DiskStore(const Comm& comm, const DiskOptions& options, const Log& log,
                     FileSystem& files)
    : Store(comm, options.background && options.format != FileFormat::hdf5),
      options_(options),
      log_(log),
      files_(files) {
  comm_.agree([&] {
    validate_write_options(options_);
    if (comm_.rank() != 0) return;
    options_.directory = anchored(options_.directory);
    folder_.emplace(options_, files_, log_);
  });
  options_.directory = comm_.broadcast(options_.directory, 0);
  pass_on_warnings();
  if (options_.format == FileFormat::hdf5 && options_.compression != Compression::none) {
    give_up_compression_without_locks();
  }
  node_ = node_key(comm_, options_);
  open_channel();
}

DiskStore::~DiskStore() { stop_saving(); }

// On NFS, MPI-IO keeps the nodes' writes apart with locks, and ROMIO aborts if they are refused.
void DiskStore::give_up_compression_without_locks() {
  bool lacks_locks = true;
  std::ignore = attempt([&] { lacks_locks = lacks_needed_locks(options_.directory / lock_name); });
  if (comm_.size() == 1 || !comm_.any(lacks_locks)) return;
  options_.compression = Compression::none;
  log_.warning(
      "{} is on NFS without locks, where MPI-IO cannot share a file, so HDF5 files are written "
      "uncompressed. .belay files can be compressed there",
      options_.directory.native());
}

void DiskStore::prepare_save() {
  // A folder that cannot be had fails the save, as a full disk would.
  if (folder_) folder_error_ = attempt([&] { folder_->prepare_commit(); });
}

std::vector<Phase> DiskStore::plan_save(const SnapshotView& snapshot, SaveFlags& flags) {
  WriteOrder order = order_to_commit(snapshot, flags);
  if (options_.differential) order.history = &history_;
  Draft& draft = draft_.emplace(comm_, std::move(order));
  if (folder_) draft.order.spare = folder_->take_spare();
  if (!draft.order.spare.empty()) draft.order.spare_id = examine_spare(draft.order.spare, files_);
  return checkpoint_phases(draft);
}

void DiskStore::save_from(std::span<const SnapshotView* const> writers) {
  const std::int64_t most_writers = comm_.max(std::ssize(writers));
  prepare_save();
  write_now(comm_, [&](SaveFlags& flags) {
    WriteOrder order = order_to_commit(*writers.front(), flags);
    order.views.assign(writers.begin(), writers.end());
    order.most_views = most_writers;
    return order;
  });
  pass_on_warnings();
}

WriteOrder DiskStore::order_to_commit(const SnapshotView& snapshot, SaveFlags& flags) {
  if (folder_error_) throw Error(*folder_error_);
  WriteOrder order = order_for(snapshot, flags);
  if (folder_) order.number = folder_->number_for(snapshot.manifest().info);
  order.permanent = options_.keep_every > 0 && order.number % options_.keep_every == 0;
  order.publish = [this](const Draft& draft) {
    const Contents& contents = draft.catalog.contents;
    folder_->commit(
        draft.partial,
        {.path = draft.order.target,
         .info = contents.info,
         .ranks = contents.ranks,
         .storage = storage_of(draft.header, draft.catalog, files_.status(draft.partial).bytes)},
        pinned_id());
  };
  return order;
}

bool DiskStore::end_save(std::optional<Error>& error) {
  // A rank that could not even make its draft knows no path, and all must say the same.
  if (error && !comm_.any(!draft_)) error = with_path(*error, draft_->order.target);
  if (error && draft_) draft_->discard();
  // A file that is missing from the history is only written in full.
  if (!error && options_.differential)
    std::ignore = attempt(
        [&] { history_.add(draft_->header.file_id, std::move(draft_->page_sums), options_.keep); });
  draft_.reset();
  pass_on_warnings();
  return false;
}

void DiskStore::save_failed_state(const SnapshotView& snapshot) {
  in_folder([&] { folder_->prepare_commit(); });
  write_now(comm_, [&](SaveFlags& flags) {
    WriteOrder order = order_for(snapshot, flags);
    order.publish = [&](const Draft& draft) {
      const auto stored = folder_->commit_failed(draft.partial, name_of(snapshot));
      log_.info("the failed state is in {}", stored.native());
    };
    return order;
  });
}

std::vector<Candidate> DiskStore::candidates() {
  require_idle();
  auto found = share_candidates(comm_, [&] { return folder_->refresh(); });
  pass_on_warnings();
  return found;
}

std::unique_ptr<SnapshotReader> DiskStore::open(const Candidate& candidate) {
  return open_checkpoint(comm_, candidate.path, files_, options_.read_retries);
}

void DiskStore::begin_restore(const Candidate& candidate) {
  in_folder([&] { folder_->mark_restoring(candidate.path); });
}

void DiskStore::end_restore(const Candidate& candidate) {
  comm_.agree_on();  // The mark stays unless every rank has got this far.
  in_folder([&] { folder_->unmark_restoring(candidate.path); });
}

std::optional<SnapshotInfo> DiskStore::continue_from(const SnapshotInfo& head) {
  std::optional<SnapshotInfo> newest;
  in_folder([&] { newest = folder_->continue_from(head); });
  return MessageReader(comm_.broadcast(MessageWriter().put(newest).bytes(), 0))
      .get<std::optional<SnapshotInfo>>();
}

bool DiskStore::is_emptied_by(const SnapshotInfo& head) {
  bool is_emptied = false;
  in_folder([&] { is_emptied = folder_->is_emptied_by(head); });
  return comm_.any(is_emptied);
}

bool DiskStore::was_missing() const { return comm_.any(folder_ && folder_->was_missing()); }

template <class Work>
void DiskStore::in_folder(Work&& work) {
  require_idle();
  comm_.agree([&] {
    if (folder_) std::forward<Work>(work)();
  });
  pass_on_warnings();
}

void DiskStore::pass_on_warnings() {
  if (!folder_) return;
  for (const std::string& warning : folder_->take_warnings()) log_.warning("{}", warning);
}

CheckpointName DiskStore::name_of(const SnapshotView& snapshot) const {
  return {snapshot.manifest().info.step, options_.format, snapshot.manifest().failed};
}

WriteOrder DiskStore::order_for(const SnapshotView& snapshot, SaveFlags& flags) const {
  return {.views = {&snapshot},
          .target = options_.directory / name_of(snapshot).text(),
          .options = options_,
          .files = files_,
          .flags = flags,
          .self = self_.comm().handle(),
          .node = node_,
          .may_call_mpi = threading_ != Threading::local_work};
}

}  // namespace belay::detail
