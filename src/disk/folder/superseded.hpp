#pragma once

#include <deque>
#include <map>
#include <set>

#include "disk/folder/files.hpp"

namespace belay::detail {

/// Where a folder's abandoned checkpoints go. Of those, it removes only what this launch has
/// written or replaced.
class Superseded {
 public:
  Superseded(const std::filesystem::path& folder, FileSystem& files);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Durably moves the main file here, and returns where it is. See Links::move_down.
  std::filesystem::path take(const std::filesystem::path& file, Links& links,
                             bool keeps_name = false);
  /// Then the subfiles, once the main file's old name is gone or replaced. `heir` is the id of a
  /// checkpoint of the same step that has grown from this one.
  void take_rest(const ListedCheckpoint& entry, const std::filesystem::path& now_at, Links& links,
                 std::uint64_t heir = 0);

  /// It may be removed once it has come here.
  void note_written(std::uint64_t id) { written_.insert(id); }
  [[nodiscard]] bool was_written(std::uint64_t id) const { return written_.contains(id); }
  /// Retention is removing it, so what it replaced goes too.
  void note_removed(std::uint64_t id, const Links& links);
  /// Removes all but the last `keep` that came.
  void trim(std::size_t keep);

 private:
  struct Removable {
    std::filesystem::path file;
    std::filesystem::path subfile_folder;
    std::uint64_t bytes;
  };

  void sync();
  void remove(const Removable& checkpoint, const Links& links);

  std::filesystem::path folder_;
  std::filesystem::path path_;
  FileSystem& files_;
  std::set<std::uint64_t> written_;
  std::deque<Removable> removable_;
  std::map<std::uint64_t, Removable> replaced_;  // Earlier launches' files, by their heirs.
};

}  // namespace belay::detail
