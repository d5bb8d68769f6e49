#include "disk/folder/files.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "disk/folder/names.hpp"

namespace belay::detail {

using Path = std::filesystem::path;

void make_folders(const Path& folder, FileSystem& files) {
  const FileStatus status = files.status(folder);
  if (status.kind == FileStatus::Kind::folder) return;
  if (status.is_taken()) {
    fail(ErrorCode::io_failed, {.path = folder}, "it is not a folder{}",
         status.exists() ? "" : ", but a link that leads nowhere");
  }
  make_folders(folder.parent_path(), files);
  files.make_folder(folder);
  files.sync_folder(folder.parent_path());
}

void remove_subfiles(const Path& subfile_folder, FileSystem& files) {
  const FileStatus status = files.status(subfile_folder);
  if (status.is_link) files.remove(subfile_folder);
  if (!status.is_real_folder()) return;
  bool all_ours = true;
  for (const std::string& name : files.list(subfile_folder)) {
    if (is_subfile_name(name)) {
      files.remove(subfile_folder / name);
    } else {
      all_ours = false;
    }
  }
  if (all_ours) files.remove(subfile_folder);
}

void remove_partial(const Path& partial, FileSystem& files) {
  remove_subfiles(subfile_folder_of(partial), files);
  files.remove(partial);
}

Path retire_checkpoint(const Path& file, const Path& subfile_folder, FileSystem& files) {
  files.remove(restoring_mark(file));
  Path partial = subfile_folder.empty() ? partial_path(file, 0) : partial_of(subfile_folder);
  files.rename(file, partial);
  if (!subfile_folder.empty()) files.sync_folder(folder_of(file));
  return partial;
}

void remove_checkpoint(const Path& file, const Path& subfile_folder, FileSystem& files) {
  if (!subfile_folder.empty())
    return remove_partial(retire_checkpoint(file, subfile_folder, files), files);
  files.remove(restoring_mark(file));
  files.remove(file);
}

Links::Links(Path folder, FileSystem& files)
    : folder_(std::move(folder)), files_(files), targets_(files.links_in(folder_)) {}

bool Links::leads_to(const Path& target, const Path& file) const {
  std::error_code ignored;
  return target.filename() == file.filename() &&
         equivalent((folder_ / target).parent_path(), file.parent_path(), ignored);
}

bool Links::need(const Path& file, const Path& subfile_folder) const {
  if (std::ranges::any_of(targets_,
                          [&](const auto& link) { return leads_to(link.second, file); })) {
    return true;
  }
  // A second name of the main file alone relies on our subfiles.
  return !subfile_folder.empty() && files_.status(file).names > 1 &&
         files_.status(subfile_folder / subfile_name(0)).names == 1;
}

void Links::move_down(const Path& from, const Path& to, bool keeps_name) {
  if (const auto link = targets_.find(from.filename()); link != targets_.end()) {
    files_.make_link(".." / link->second, to);  // An absolute target stays as it is.
    if (!keeps_name) files_.remove(from);
  } else if (!keeps_name || !files_.link(from, to)) {
    files_.rename(from, to);
  }
  if (keeps_name) return;
  targets_.erase(from.filename());
  for (auto& [name, target] : targets_) {
    if (!leads_to(target, from)) continue;
    target = to.lexically_relative(folder_);
    const Path draft = folder_ / ".belay-link";
    files_.remove(draft);
    files_.make_link(target, draft);
    files_.rename(draft, folder_ / name);
  }
}

}  // namespace belay::detail
