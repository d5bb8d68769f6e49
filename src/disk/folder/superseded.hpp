#pragma once

#include <deque>
#include <set>

#include "disk/folder/files.hpp"

namespace belay::detail {

/// Where a folder's abandoned checkpoints go. Of those, it removes only what this launch wrote.
class Superseded {
 public:
  Superseded(const std::filesystem::path& folder, FileSystem& files);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Durably moves the main file here, and returns where it is. See Links::move_down.
  std::filesystem::path take(const std::filesystem::path& file, Links& links,
                             bool keeps_name = false);
  /// Then the subfiles, once the main file's old name is gone or replaced.
  void take_rest(const ListedCheckpoint& entry, const std::filesystem::path& now_at, Links& links);

  /// It may be removed once it has come here.
  void note_written(std::uint64_t id) { written_.insert(id); }
  void forget_written(std::uint64_t id) { written_.erase(id); }
  /// Removes all but the last `keep` that came.
  void trim(std::size_t keep);

 private:
  struct Removable {
    std::filesystem::path file;
    std::filesystem::path subfile_folder;
    std::uint64_t bytes;
  };

  void sync();

  std::filesystem::path folder_;
  std::filesystem::path path_;
  FileSystem& files_;
  std::set<std::uint64_t> written_;
  std::deque<Removable> removable_;
};

}  // namespace belay::detail
