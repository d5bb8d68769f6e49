#pragma once

// The names that this node has seen missing. Paths are those of cached_path. All is thread-safe.

#include <cerrno>
#include <string>

#include "settings.hpp"

namespace belay::node_cache {

/// Whether the node believes that this path, or a folder on the way to it, does not exist.
bool is_believed_missing(const std::string& path);
/// Remembers the first name on this path that does not exist.
void note_missing(const std::string& path);
void forget_missing_in(const std::string& folder);

inline std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

inline int no_such_file() {
  errno = ENOENT;
  return -1;
}

/// Makes a call that needs the path to exist.
template <class Call>
int look_up(int at, const char* path, const Call& call) {
  const auto name = cached_path(at, path);
  if (name && is_believed_missing(*name)) return no_such_file();
  const int result = call();
  if (!name || result >= 0 || errno != ENOENT) return result;
  note_missing(*name);
  return no_such_file();
}

/// Makes a call that changes the folder which holds the path, and so asks the server.
template <class Call>
int change(int at, const char* path, const Call& call) {
  const auto name = cached_path(at, path);
  if (name && is_believed_missing(parent_of(*name))) return no_such_file();
  const int result = call();
  const int number = errno;
  if (name && (result >= 0 || number == EEXIST)) forget_missing_in(parent_of(*name));
  errno = number;
  return result;
}

}  // namespace belay::node_cache
