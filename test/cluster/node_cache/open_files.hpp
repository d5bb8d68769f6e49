#pragma once

// Which descriptors go through the cache. All is thread-safe.

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "cached_file.hpp"
#include "settings.hpp"

namespace belay::node_cache {

struct OpenFile {
  FileId id{};
  std::shared_ptr<CachedFile> cache{};
  int flags = 0;
  int stand_in = -1;                              ///< Takes its node-local locks.
  std::vector<std::pair<off_t, off_t>> locked{};  ///< Begin and end of its fcntl write locks.
};

/// The OpenFile of a descriptor, if it has one, for this thread alone.
class Held {
 public:
  explicit Held(int descriptor);
  explicit operator bool() const { return file_ != nullptr; }
  OpenFile* operator->() const { return file_; }

 private:
  std::unique_lock<std::mutex> lock_;
  OpenFile* file_ = nullptr;
};

void track(int descriptor, int flags);
/// Writes back, as a close does. Returns 0, or -1 and sets errno.
int untrack(int descriptor);
/// Returns whether this node had dirty pages of the file.
bool write_back(FileId id);

}  // namespace belay::node_cache
