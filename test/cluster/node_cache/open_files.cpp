#include "open_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <map>

namespace belay::node_cache {
namespace {

// Other descriptors pass without the mutex, as a write in a signal handler must.
std::array<std::atomic<bool>, 65536> tracked;

bool is_tracked(int descriptor) {
  return descriptor >= 0 && descriptor < std::ssize(tracked) && tracked[descriptor];
}

struct Table {
  std::mutex mutex;
  std::map<int, OpenFile> files;

  std::shared_ptr<CachedFile> cache_of(FileId id) const {
    for (const auto& [descriptor, file] : files) {
      if (file.id == id) return file.cache;
    }
    return nullptr;
  }

  int drop(int descriptor) {
    const auto entry = files.extract(descriptor);
    if (!entry) return 0;
    tracked[descriptor] = false;
    if (entry.mapped().stand_in >= 0) REAL(close)(entry.mapped().stand_in);
    return entry.mapped().cache->write_back();
  }
};

Table& table() {
  static auto* const kept = new Table;
  return *kept;
}

// A process that is killed loses its dirty pages instead, like a node that dies.
__attribute__((destructor)) void write_back_at_exit() {
  const std::scoped_lock lock(table().mutex);
  for (const auto& [descriptor, file] : table().files) file.cache->write_back();
}

}  // namespace

Held::Held(int descriptor) {
  if (!is_tracked(descriptor)) return;
  lock_ = std::unique_lock(table().mutex);
  const auto found = table().files.find(descriptor);
  struct stat facts{};
  // dup2, for one, closes a descriptor unseen.
  if (found != table().files.end() && REAL(fstat)(descriptor, &facts) == 0 &&
      id_of(facts) == found->second.id) {
    file_ = &found->second;
    return;
  }
  table().drop(descriptor);
  lock_.unlock();
}

void track(int descriptor, int flags) {
  struct stat facts{};
  if (descriptor >= std::ssize(tracked) || REAL(fstat)(descriptor, &facts) != 0) return;
  if (!S_ISREG(facts.st_mode)) return;
  const std::scoped_lock lock(table().mutex);
  table().drop(descriptor);
  auto cache = table().cache_of(id_of(facts));
  if (!cache) cache = std::make_shared<CachedFile>();
  if (!cache->attach(descriptor, (flags & O_ACCMODE) != O_RDONLY)) return;
  table().files[descriptor] = {id_of(facts), std::move(cache), flags};
  tracked[descriptor] = true;
}

int untrack(int descriptor) {
  if (!is_tracked(descriptor)) return 0;
  const std::scoped_lock lock(table().mutex);
  return table().drop(descriptor);
}

bool write_back(FileId id) {
  const std::scoped_lock lock(table().mutex);
  const auto cache = table().cache_of(id);
  if (!cache || !cache->is_dirty()) return false;
  cache->write_back();
  return true;
}

}  // namespace belay::node_cache
