#include "disk/folder/folder.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "io/store.hpp"

namespace belay::detail {
namespace {

bool stays(const ListedCheckpoint& entry, const SnapshotInfo& head) {
  // A file that could not be read this time may be the only good one.
  if (entry.problem && entry.problem->code() != ErrorCode::io_failed) return false;
  if (entry.ranks == 0) return head.id != 0 && entry.info.step <= head.step;
  return leads_to(entry.info, head);
}

}  // namespace

template <class Work>
void Folder::or_warn(std::string_view consequence, Work&& work) {
  if (const auto error = attempt(std::forward<Work>(work))) {
    warnings_.push_back(fmt::format("{}: {}", consequence, error->what()));
  }
}

Folder::Folder(const DiskOptions& options, FileSystem& files, const Log& log)
    : path_(options.directory),
      options_(options),
      files_(files),
      was_missing_(!files.status(path_).exists()),
      superseded_(path_, files) {
  claim_ = claim({.timeout = options.claim_timeout,
                  .on_wait = [&](const std::string& why) { log.warning("{}", why); }});
  std::error_code ignored;
  real_path_ = canonical(path_, ignored);
  // The last job may have died between a rename and its sync.
  files_.sync_folder(path_);
  for (const std::filesystem::path& folder : {path_, superseded_.path()}) {
    if (folder != path_ && !files_.status(folder).is_real_folder()) continue;
    for (const std::string& name : files_.list(folder)) {
      if (!parse_partial_name(name)) continue;
      or_warn("an unfinished checkpoint stays", [&] { remove_partial(folder / name, files_); });
    }
  }
}

Folder::~Folder() {
  if (!spare_.empty()) std::ignore = attempt([&] { remove_partial(spare_, files_); });
}

std::unique_ptr<Claim> Folder::claim(const ClaimOptions& how) const {
  make_folders(path_, files_);
  std::unique_ptr<Claim> claim;
  const auto error = attempt([&] { claim = files_.claim(path_ / lock_name, how); });
  // A full disk must not prevent a restart. No other job has a claim then, either.
  if (error && error->code() != ErrorCode::no_space) throw Error(*error);
  return claim;
}

void Folder::claim_again_if_lost() {
  if (claim_ && claim_->is_held()) return;
  const bool is_gone = !files_.status(path_).exists();
  entries_.reset();
  if (is_gone && !real_path_.empty()) make_folders(real_path_, files_);
  std::unique_ptr<Claim> again = claim({});
  for (const ListedCheckpoint& entry : list_current(path_, files_, options_.read_retries)) {
    if (!claim_ || entry.info.id <= highest_id_) continue;
    fail(ErrorCode::in_use, {.path = path_},
         "another job has taken this folder over and written {}; give each job its own",
         entry.path.filename().native());
  }
  claim_ = std::move(again);
  if (!is_gone) return;
  warnings_.push_back(
      fmt::format("{} has vanished with its checkpoints, and has been made again", path_.native()));
}

const std::vector<ListedCheckpoint>& Folder::list() {
  for (const auto& entry : entries_.emplace(list_current(path_, files_, options_.read_retries))) {
    highest_id_ = std::max(highest_id_, entry.info.id);
  }
  return *entries_;
}

void Folder::require_claim() const {
  if (!claim_ || claim_->is_held()) return;
  fail(ErrorCode::io_failed, {.path = path_},
       "the folder was removed, or taken over by another job, during the write");
}

const std::vector<ListedCheckpoint>& Folder::refresh() {
  entries_.reset();
  if (const auto error = attempt([&] { claim_again_if_lost(); })) {
    if (error->code() != ErrorCode::in_use && files_.status(path_).exists()) throw Error(*error);
    warnings_.push_back(fmt::format("this run's checkpoints are out of reach: {}", error->what()));
    return entries_.emplace();
  }
  return list();
}

bool Folder::supersede(const ListedCheckpoint& entry, Links& links) {
  if (!files_.status(entry.path).is_taken()) return false;
  superseded_.take_rest(entry, superseded_.take(entry.path, links), links);
  return true;
}

std::optional<SnapshotInfo> Folder::continue_from(const SnapshotInfo& head) {
  std::vector<ListedCheckpoint> staying;
  std::vector<ListedCheckpoint> abandoned;
  for (const ListedCheckpoint& entry : refresh()) {
    (stays(entry, head) ? staying : abandoned).push_back(entry);
  }
  if (!abandoned.empty()) {
    entries_.reset();  // Until all has gone well.
    Links links(path_, files_);
    // The newest goes last: until then, a restart finds what it would have found before.
    std::size_t moved = 0;
    for (std::size_t left = abandoned.size(); left-- > 0;) {
      if (supersede(abandoned[left], links)) ++moved;
    }
    const std::string newest = abandoned.front().path.filename();
    warnings_.push_back(
        fmt::format("moved {} to {}, since {}",
                    moved == 1 ? newest : fmt::format("{} checkpoints up to {}", moved, newest),
                    superseded_.path().native(),
                    head.id == 0 ? "this run starts afresh"
                                 : fmt::format("the run goes on from step {}", head.step)));
    entries_ = std::move(staying);
    // With no current one left, the abandoned ones are all that there is.
    if (!entries_->empty()) trim_superseded();
  }
  for (const ListedCheckpoint& entry : *entries_) {
    if (!entry.problem) return entry.info;
  }
  return std::nullopt;
}

bool Folder::is_emptied_by(const SnapshotInfo& head) {
  const auto is_left = [&](const ListedCheckpoint& entry) {
    return !entry.problem && stays(entry, head);
  };
  return !refresh().empty() && std::ranges::none_of(*entries_, is_left);
}

void Folder::prepare_commit() {
  claim_again_if_lost();
  if (!entries_) list();
}

std::uint64_t Folder::number_for(const SnapshotInfo& info) const {
  for (const ListedCheckpoint& entry : entries_.value()) {
    if (entry.ranks == 0 || entry.info.run != info.run) continue;
    const bool replaced = entry.info.step == info.step && entry.storage.number > 0;
    return entry.storage.number + (replaced ? 0 : 1);
  }
  return 1;
}

void Folder::commit(const std::filesystem::path& partial, ListedCheckpoint entry,
                    std::uint64_t pinned_id) {
  require_claim();
  highest_id_ = std::max(highest_id_, entry.info.id);
  std::vector<ListedCheckpoint> known = *std::exchange(entries_, std::nullopt);
  const std::filesystem::path target = entry.path;
  std::optional<Links> links;
  std::filesystem::path replaced;
  if (files_.status(target).is_taken()) {
    replaced = superseded_.take(target, links.emplace(path_, files_), true);
  }
  files_.remove(restoring_mark(target));
  files_.rename(partial, target);
  files_.sync_folder(path_);

  std::vector<ListedCheckpoint> current{std::move(entry)};
  for (ListedCheckpoint& old : known) {
    if (old.path != target && old.info.step != current.front().info.step) {
      current.push_back(std::move(old));
      continue;
    }
    or_warn("an older file of this step stays", [&] {
      if (!links) links.emplace(path_, files_);
      if (old.path != target) supersede(old, *links);
      if (old.path != target || replaced.empty()) return;
      const SnapshotInfo& heir = current.front().info;
      superseded_.take_rest(old, replaced, *links, leads_to(old.info, heir) ? heir.id : 0);
    });
  }
  superseded_.note_written(current.front().info.id);
  entries_ = std::move(current);
  apply_retention(pinned_id);
  trim_superseded();
}

std::filesystem::path Folder::commit_failed(const std::filesystem::path& partial,
                                            CheckpointName name) {
  require_claim();
  std::filesystem::path target = free_name(path_, name, files_);
  files_.rename(partial, target);
  files_.sync_folder(path_);
  return target;
}

void Folder::apply_retention(std::uint64_t pinned_id) {
  if (options_.keep <= 0) return;
  const SnapshotInfo newest = entries_->front().info;
  int newer = 0;
  std::optional<Links> links;
  std::vector<ListedCheckpoint> staying;
  std::vector<ListedCheckpoint> known = *std::exchange(entries_, std::nullopt);
  for (ListedCheckpoint& entry : known) {
    bool is_removed = false;
    // What does not lead to it is about to be abandoned.
    if (!entry.problem && leads_to(entry.info, newest) && newer++ >= options_.keep &&
        !entry.storage.permanent && entry.info.id > pinned_id) {
      or_warn("an old checkpoint stays", [&] {
        if (!links) links.emplace(path_, files_);
        is_removed = remove(entry, *links);
      });
    }
    if (!is_removed) staying.push_back(std::move(entry));
  }
  entries_ = std::move(staying);
}

void Folder::trim_superseded() {
  if (options_.keep <= 0) return;
  or_warn("an abandoned checkpoint stays", [&] { superseded_.trim(options_.keep); });
}

bool Folder::remove(const ListedCheckpoint& entry, const Links& links) {
  const std::string& name = entry.storage.subfile_folder;
  const auto subfile_folder = owns_subfiles(entry.path, name) ? path_ / name : "";
  if (links.need(entry.path, subfile_folder)) return false;
  // Only this launch's files are sure to have its format and its subfiles.
  const bool is_spare =
      options_.differential && spare_.empty() && superseded_.was_written(entry.info.id);
  superseded_.note_removed(entry.info.id, links);
  // A link takes no room, and someone may have put another file in its place.
  const FileStatus status = files_.status(entry.path);
  if (status.exists() && !status.is_link &&
      (entry.storage.subfiles != 0 || status.bytes == entry.storage.bytes)) {
    if (is_spare) {
      spare_ = retire_checkpoint(entry.path, subfile_folder, files_);
    } else {
      remove_checkpoint(entry.path, subfile_folder, files_);
    }
  }
  return true;
}

bool Folder::holds(const std::filesystem::path& file) const {
  std::error_code ignored;
  return parse_name(file.filename().string()) && equivalent(folder_of(file), path_, ignored);
}

void Folder::mark_restoring(const std::filesystem::path& file) {
  if (!holds(file)) return;
  // A full disk must not prevent a restart.
  or_warn("a crash during this restore would go unnoticed", [&] {
    const std::uint64_t crashes = files_.status(restoring_mark(file)).bytes;
    const auto mark = files_.open(restoring_mark(file), OpenMode::create);
    mark->resize(crashes + 1);
    mark->sync();
    mark->close();
    files_.sync_folder(path_);
  });
}

void Folder::unmark_restoring(const std::filesystem::path& file) {
  if (!holds(file)) return;
  or_warn("the next launch may take this restore for a crash", [&] {
    files_.remove(restoring_mark(file));
    files_.sync_folder(path_);
  });
}

}  // namespace belay::detail
