#include "disk/folder/superseded.hpp"

#include "base/fail.hpp"
#include "disk/folder/listing.hpp"
#include "disk/folder/names.hpp"

namespace belay::detail {

Superseded::Superseded(const std::filesystem::path& folder, FileSystem& files)
    : folder_(folder), path_(folder / superseded_name), files_(files) {}

void Superseded::sync() {
  files_.sync_folder(path_);
  files_.sync_folder(folder_);
}

std::filesystem::path Superseded::take(const std::filesystem::path& file, Links& links,
                                       bool keeps_name) {
  if (files_.status(path_).is_link) {
    // It is another run's.
    std::filesystem::path aside = path_.string() + ".linked";
    while (files_.status(aside).is_taken()) aside += "~";
    files_.rename(path_, aside);
  }
  make_folders(path_, files_);
  std::filesystem::path to = free_name(path_, parse_name(file.filename().string()).value(), files_);
  links.move_down(file, to, keeps_name);
  sync();
  files_.remove(restoring_mark(file));
  return to;
}

void Superseded::take_rest(const ListedCheckpoint& entry, const std::filesystem::path& now_at,
                           Links& links, std::uint64_t heir) {
  const std::string& name = entry.storage.subfile_folder;
  std::filesystem::path subfile_folder;
  if (owns_subfiles(entry.path, name) && files_.status(folder_ / name).is_taken()) {
    // They can be found from here in either place.
    if (files_.status(path_ / name).is_taken()) return;
    subfile_folder = path_ / name;
    links.move_down(folder_ / name, subfile_folder);
    sync();
  }
  Removable moved{now_at, subfile_folder, files_.status(now_at).bytes};
  if (written_.erase(entry.info.id) != 0) {
    removable_.push_back(std::move(moved));
  } else if (heir != 0) {
    replaced_.emplace(heir, std::move(moved));
  }
}

void Superseded::note_removed(std::uint64_t id, const Links& links) {
  written_.erase(id);
  if (const auto replaced = replaced_.extract(id)) remove(replaced.mapped(), links);
}

void Superseded::trim(std::size_t keep) {
  if (removable_.size() <= keep) return;
  const Links links(folder_, files_);
  while (removable_.size() > keep) {
    const Removable oldest = std::move(removable_.front());
    removable_.pop_front();
    remove(oldest, links);
  }
}

void Superseded::remove(const Removable& checkpoint, const Links& links) {
  const auto& [file, subfile_folder, bytes] = checkpoint;
  // Someone may have put another file in its place.
  const FileStatus status = files_.status(file);
  if (status.bytes != bytes || status.is_link || links.need(file, subfile_folder)) return;
  remove_checkpoint(file, subfile_folder, files_);
}

}  // namespace belay::detail
