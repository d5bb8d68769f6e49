#include "disk/native/spare.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "disk/draft.hpp"
#include "disk/folder/files.hpp"
#include "disk/folder/names.hpp"
#include "disk/native/index.hpp"

namespace belay::detail {

const PageSums* WriteHistory::find(std::uint64_t file_id) const {
  const auto found =
      std::ranges::find(files_, file_id, [](const auto& file) { return file.first; });
  return found != files_.end() ? &found->second : nullptr;
}

void WriteHistory::add(std::uint64_t file_id, PageSums sums, int keep) {
  while (std::ssize(files_) > keep) files_.pop_front();
  files_.emplace_back(file_id, std::move(sums));
}

std::uint64_t examine_spare(const std::filesystem::path& spare, FileSystem& files) {
  std::uint64_t id = 0;
  std::ignore = attempt([&] {
    Index index(spare, files, 0, nullptr);
    for (int file = 0; file <= index.storage().subfiles; ++file) {
      index.file(file);  // Throws if it is cut short.
      const auto path = file == 0 ? spare : subfile_folder_of(spare) / subfile_name(file - 1);
      if (files.status(path).names != 1) return;
      files.open(path, OpenMode::write)->close();
    }
    if (index.storage().subfiles == 0 || files.status(subfile_folder_of(spare)).is_real_folder())
      id = index.header().file_id;
  });
  if (id == 0) std::ignore = attempt([&] { remove_partial(spare, files); });
  return id;
}

void take_over_spare(const Draft& draft) {
  FileSystem& files = draft.order.files;
  const std::filesystem::path& spare = draft.order.spare;
  std::vector sizes{draft.header.end(draft.catalog.contents.ranks)};
  sizes.insert(sizes.end(), draft.catalog.subfile_bytes.begin(), draft.catalog.subfile_bytes.end());
  // The main file goes last, since it is how the next launch finds the subfiles.
  if (sizes.size() > 1) files.rename(subfile_folder_of(spare), subfile_folder_of(draft.partial));
  files.rename(spare, draft.partial);
  // After a power cut, no name of a checkpoint may lead to what is about to be overwritten.
  files.sync_folder(folder_of(draft.partial));
  for (std::size_t file = 0; file < sizes.size(); ++file) {
    const auto taken = files.open(draft.path_of(file), OpenMode::write);
    if (taken->size() != sizes[file]) {
      taken->resize(sizes[file]);
      taken->sync();
    }
    taken->close();
  }
}

}  // namespace belay::detail
