#pragma once

// A file system with a cache per node, like a Linux NFS client's, to preload into any program.
// Each process is a node. These variables steer it:
//
//   NODE_CACHE_FOLDERS     the absolute folders below which it acts, separated by colons
//   NODE_CACHE_PAGE        bytes in a page; 4096 by default
//   NODE_CACHE_LATENCY_MS  how long a write-back is under way, in which others get the old pages
//   NODE_CACHE_LOCKS       shared (the default), local, or the errno number that refuses them
//   NODE_CACHE_NFS         1 makes statfs report NFS
//   NODE_CACHE_HOST        the host name that belay and the program see; %r stands for the rank
//   NODE_CACHE_FRESH_NAME  a name that is never remembered as missing, for a test's own signals
//
// Streams of stdio and mapped files bypass the pages. Set UCX_MEM_EVENTS=no, or UCX hides the
// mapping of a file from the cache.

#include <dlfcn.h>
#include <sys/stat.h>

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

/// libc's function of this name.
#define REAL(name)                                                                         \
  ([] {                                                                                    \
    static const auto libc = reinterpret_cast<decltype(&::name)>(dlsym(RTLD_NEXT, #name)); \
    return libc;                                                                           \
  }())

/// Exports `ours` under libc's name. An alias need not repeat the header's declaration exactly.
#define INTERPOSE(name, ours)                                \
  extern "C" decltype(ours) interposed_##name __asm__(#name) \
      __attribute__((alias(#ours), visibility("default")))

namespace belay::node_cache {

struct Settings {
  std::vector<std::string> folders;
  std::size_t page_bytes = 4096;
  int latency_ms = 0;
  bool has_local_locks = false;
  int lock_errno = 0;
  bool reports_nfs = false;
  std::string host;
  std::string fresh_name;
};

const Settings& settings();

/// The absolute form of a path that starts from the descriptor `at`, if it lies in one of the
/// folders.
std::optional<std::string> cached_path(int at, const char* path);

/// A name that opens the same file again.
inline std::string path_of(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

/// Unique only while the file is held open.
using FileId = std::pair<dev_t, ino_t>;
inline FileId id_of(const struct stat& facts) { return {facts.st_dev, facts.st_ino}; }

}  // namespace belay::node_cache
