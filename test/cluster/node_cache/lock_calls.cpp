// libc's calls that lock. As on NFS, taking or releasing a lock writes back and drops the pages.

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstdarg>
#include <limits>

#include "open_files.hpp"

namespace belay::node_cache {
namespace {

/// Gives `call` the descriptor that takes the locks. It may wait, so nothing is held meanwhile.
template <class Call>
int lock_through(int descriptor, const Call& call) {
  int target = descriptor;
  if (const Held file(descriptor); file) {
    if (settings().lock_errno != 0) {
      errno = settings().lock_errno;
      return -1;
    }
    file->cache->write_back();
    if (settings().has_local_locks) {
      if (file->stand_in < 0) file->stand_in = file->cache->open_stand_in();
      target = file->stand_in;
    }
  }
  if (call(target) != 0) return -1;
  if (const Held file(descriptor); file) file->cache->invalidate();
  return 0;
}

void note_range(int descriptor, const struct flock& range) {
  const Held file(descriptor);
  if (!file) return;
  const off_t begin = range.l_start;
  const off_t end = range.l_len == 0 ? std::numeric_limits<off_t>::max() : begin + range.l_len;
  std::erase_if(file->locked,
                [&](const auto& held) { return begin <= held.first && held.second <= end; });
  if (range.l_type == F_WRLCK) file->locked.emplace_back(begin, end);
}

}  // namespace

extern "C" {

int on_flock(int descriptor, int operation) {
  return lock_through(descriptor, [&](int target) { return REAL(flock)(target, operation); });
}

int on_fcntl(int descriptor, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* const argument = va_arg(rest, void*);
  va_end(rest);
  const auto call = [&](int target) { return REAL(fcntl)(target, command, argument); };
  switch (command) {
    case F_GETLK:
    case F_OFD_GETLK:
      return lock_through(descriptor, call);
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
      if (lock_through(descriptor, call) != 0) return -1;
      note_range(descriptor, *static_cast<const struct flock*>(argument));
      return 0;
    default:
      return call(descriptor);
  }
}

}  // extern "C"

INTERPOSE(flock, on_flock);
INTERPOSE(fcntl, on_fcntl);
INTERPOSE(fcntl64, on_fcntl);

}  // namespace belay::node_cache
