#pragma once

#include <sys/types.h>

#include <cstddef>
#include <map>
#include <span>
#include <vector>

namespace belay::node_cache {

/// This node's copy of the pages of one file, for as long as it has the file open. Calls report
/// failure as libc does.
class CachedFile {
 public:
  CachedFile() = default;
  CachedFile(const CachedFile&) = delete;
  CachedFile& operator=(const CachedFile&) = delete;
  ~CachedFile();

  /// For each open. A writer reads ahead at once, so its pages are as old as close-to-open allows.
  bool attach(int descriptor, bool writes);

  ssize_t read(std::span<char> bytes, off_t offset);
  ssize_t write(std::span<const char> bytes, off_t offset);
  /// Writes all of each dirty page.
  int write_back();
  /// Writes back, and drops the copy.
  int invalidate();
  [[nodiscard]] bool is_dirty() const;

  /// A new descriptor of a file that stands in for this one, and that only this node can lock.
  int open_stand_in();

  /// A mapping shows the real file, so all other calls must do so too.
  bool is_mapped = false;

 private:
  struct Page {
    std::vector<char> bytes;  // Short where the file ended.
    bool dirty = false;
  };

  Page& page(std::size_t index);

  std::map<std::size_t, Page> pages_;
  // Its own, since the program's may be write-only.
  int reader_ = -1;
  int writer_ = -1;
  int stand_in_ = -1;
};

}  // namespace belay::node_cache
