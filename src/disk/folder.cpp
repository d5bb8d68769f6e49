#include "disk/folder.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/store.hpp"
#include "base/text.hpp"
#include "disk/draft.hpp"

namespace belay::detail {
namespace {

using Path = std::filesystem::path;

void make_folders(const Path& folder, FileSystem& files) {
  const FileStatus status = files.status(folder);
  if (status.kind == FileStatus::Kind::folder) return;
  if (status.exists()) fail(ErrorCode::io_failed, {.path = folder}, "it is not a folder");
  make_folders(folder.parent_path(), files);
  files.make_folder(folder);
  files.sync_folder(folder.parent_path());
}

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

Folder::Folder(Path path, const DiskOptions& options, FileSystem& files)
    : path_(std::move(path)), options_(options), files_(files) {
  make_folders(path_, files_);
  lock_ = files_.lock(path_ / lock_name);
  if (!lock_->enforced()) {
    warnings_.push_back(
        fmt::format("{} is on a file system without locks, so a second job in this "
                    "folder would go unnoticed",
                    printable(path_.string())));
  }
  // The last job may have died between a rename and its sync.
  files_.sync_folder(path_);
  for (const std::string& name : files_.list(path_)) {
    if (!parse_partial_name(name)) continue;
    or_warn("an unfinished checkpoint stays", [&] { remove_partial(path_ / name, files_); });
  }
}

const std::vector<ListedCheckpoint>& Folder::refresh() {
  entries_.reset();
  return entries();
}

std::vector<ListedCheckpoint>& Folder::entries() {
  if (!entries_) entries_ = list_current(path_, files_, options_.read_retries);
  return *entries_;
}

Path Folder::free_name(const Path& folder, CheckpointName name) const {
  while (files_.status(folder / name.text()).exists()) ++name.copy;
  return folder / name.text();
}

Path Folder::superseded_path(const Path& file) {
  make_folders(path_ / superseded_name, files_);
  moves_unsynced_ = true;
  return free_name(path_ / superseded_name, parse_name(file.filename().string()).value());
}

void Folder::supersede_subfiles(const ListedCheckpoint& entry) {
  const std::string& name = entry.storage.subfile_folder;
  if (!owns_subfiles(entry.path, name) || !files_.status(path_ / name).exists()) return;
  // They can be found from superseded/ in either place, but from the folder only where they are.
  sync_moves();
  if (files_.status(path_ / superseded_name / name).exists()) return;
  moves_unsynced_ = true;
  files_.rename(path_ / name, path_ / superseded_name / name);
}

bool Folder::supersede(const ListedCheckpoint& entry) {
  if (!files_.status(entry.path).exists()) return false;
  files_.rename(entry.path, superseded_path(entry.path));
  files_.remove(restoring_mark(entry.path));
  supersede_subfiles(entry);
  return true;
}

void Folder::sync_moves() {
  if (!moves_unsynced_) return;
  files_.sync_folder(path_ / superseded_name);
  files_.sync_folder(path_);
  moves_unsynced_ = false;
}

std::optional<SnapshotInfo> Folder::continue_from(const SnapshotInfo& head) {
  std::vector<ListedCheckpoint> known = std::move(entries());
  entries_.reset();  // Until all has gone well.
  std::vector<ListedCheckpoint> staying;
  std::vector<ListedCheckpoint> abandoned;
  for (ListedCheckpoint& entry : known) {
    (stays(entry, head) ? staying : abandoned).push_back(std::move(entry));
  }
  // The newest goes last: until then, a restart finds what it would have found before.
  std::size_t moved = 0;
  for (std::size_t left = abandoned.size(); left-- > 0;) {
    sync_moves();
    if (supersede(abandoned[left])) ++moved;
  }
  sync_moves();
  if (moved > 0) {
    const std::string newest = abandoned.front().path.filename();
    warnings_.push_back(
        fmt::format("moved {} to {}, since {}",
                    moved == 1 ? newest : fmt::format("{} checkpoints up to {}", moved, newest),
                    printable((path_ / superseded_name).string()),
                    head.id == 0 ? "this run starts afresh"
                                 : fmt::format("the run goes on from step {}", head.step)));
  }
  entries_ = std::move(staying);
  for (const ListedCheckpoint& entry : *entries_) {
    if (!entry.problem) return entry.info;
  }
  return std::nullopt;
}

bool Folder::is_emptied_by(const SnapshotInfo& head) {
  const auto is_left = [&](const ListedCheckpoint& entry) {
    return !entry.problem && stays(entry, head);
  };
  return !refresh().empty() && std::ranges::none_of(entries(), is_left);
}

std::uint64_t Folder::number_for(const SnapshotInfo& info) {
  for (const ListedCheckpoint& entry : entries()) {
    if (entry.ranks == 0 || entry.info.run != info.run) continue;
    const bool replaced = entry.info.step == info.step && entry.storage.number > 0;
    return entry.storage.number + (replaced ? 0 : 1);
  }
  return 1;
}

void Folder::commit(const Path& partial, ListedCheckpoint entry) {
  std::vector<ListedCheckpoint> known = std::move(entries_.value());
  entries_.reset();
  const Path target = entry.path;
  const bool taken = files_.status(target).exists();
  if (taken) {
    // With a link, the name never stands empty.
    const Path aside = superseded_path(target);
    if (!files_.link(target, aside)) files_.rename(target, aside);
    sync_moves();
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
      if (old.path != target) supersede(old);
      if (old.path == target && taken) supersede_subfiles(old);
      sync_moves();
    });
  }
  entries_ = std::move(current);
  apply_retention();
}

Path Folder::commit_failed(const Path& partial, CheckpointName name) {
  Path target = free_name(path_, name);
  files_.rename(partial, target);
  files_.sync_folder(path_);
  return target;
}

void Folder::apply_retention() {
  if (options_.keep <= 0) return;
  const SnapshotInfo newest = entries_->front().info;
  int newer = 0;
  std::vector<ListedCheckpoint> staying;
  for (ListedCheckpoint& entry : *entries_) {
    bool removed = false;
    // What does not lead to it is about to be abandoned, and that is never removed.
    if (!entry.problem && leads_to(entry.info, newest) && newer++ >= options_.keep &&
        !entry.storage.permanent) {
      or_warn("an old checkpoint stays", [&] {
        remove(entry);
        removed = true;
      });
    }
    if (!removed) staying.push_back(std::move(entry));
  }
  entries_ = std::move(staying);
}

void Folder::remove(const ListedCheckpoint& entry) {
  const FileStatus status = files_.status(entry.path);
  if (!status.exists()) return;
  // Someone may have put another file in its place.
  if (entry.storage.subfiles == 0 && status.bytes != entry.storage.bytes) return;
  files_.remove(restoring_mark(entry.path));
  if (!owns_subfiles(entry.path, entry.storage.subfile_folder)) {
    files_.remove(entry.path);
    return;
  }
  // Under this name, the next job finishes the removal if this one dies.
  const Path partial = partial_of(path_ / entry.storage.subfile_folder);
  files_.rename(entry.path, partial);
  files_.sync_folder(path_);
  remove_partial(partial, files_);
}

bool Folder::holds(const Path& file) const {
  std::error_code ignored;
  return parse_name(file.filename().string()) &&
         std::filesystem::equivalent(folder_of(file), path_, ignored);
}

void Folder::mark_restoring(const Path& file) {
  if (!holds(file)) return;
  // A full disk must not prevent a restart.
  or_warn("a crash during this restore would go unnoticed", [&] {
    const auto mark = files_.open(restoring_mark(file), OpenMode::create);
    mark->resize(mark->size() + 1);
    mark->sync();
    mark->close();
    files_.sync_folder(path_);
  });
}

void Folder::unmark_restoring(const Path& file) {
  if (!holds(file)) return;
  or_warn("the next launch may take this restore for a crash", [&] {
    files_.remove(restoring_mark(file));
    files_.sync_folder(path_);
  });
}

}  // namespace belay::detail
