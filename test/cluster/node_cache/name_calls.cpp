// libc's calls that take a path.

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>

#include "missing_names.hpp"
#include "open_files.hpp"

namespace belay::node_cache {
namespace {

int open_path(int at, const char* path, int flags, va_list rest) {
  const bool creates = (flags & O_CREAT) != 0;
  const mode_t mode = creates || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  const auto name = cached_path(at, path);
  if (!name) return REAL(openat)(at, path, flags, mode);
  // NFS takes direct I/O at any alignment, which the real file system may not.
  const auto call = [&] { return REAL(openat)(at, path, flags & ~O_DIRECT, mode); };
  const bool changes = creates && ((flags & O_EXCL) != 0 || is_believed_missing(*name) ||
                                   REAL(access)(name->c_str(), F_OK) != 0);
  const int descriptor = changes ? change(at, path, call) : look_up(at, path, call);
  if (descriptor < 0 || (flags & O_PATH) != 0) return descriptor;
  forget_missing_in(*name);
  track(descriptor, flags);
  return descriptor;
}

/// NFS writes a file back before it tells its size and times.
template <class Call>
int examine(const struct stat* facts, const Call& call) {
  if (call() != 0) return -1;
  return S_ISREG(facts->st_mode) && write_back(id_of(*facts)) ? call() : 0;
}

}  // namespace

extern "C" {

int on_openat(int at, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int descriptor = open_path(at, path, flags, rest);
  va_end(rest);
  return descriptor;
}

int on_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int descriptor = open_path(AT_FDCWD, path, flags, rest);
  va_end(rest);
  return descriptor;
}

// Only the name is cached: a stream's own reads and writes stay inside libc.
FILE* on_fopen(const char* path, const char* mode) {
  FILE* stream = nullptr;
  const auto call = [&] { return (stream = REAL(fopen)(path, mode)) != nullptr ? 0 : -1; };
  *mode == 'r' ? look_up(AT_FDCWD, path, call) : change(AT_FDCWD, path, call);
  return stream;
}

DIR* on_opendir(const char* path) {
  DIR* folder = nullptr;
  look_up(AT_FDCWD, path, [&] { return (folder = REAL(opendir)(path)) != nullptr ? 0 : -1; });
  if (folder == nullptr) return nullptr;
  if (const auto name = cached_path(AT_FDCWD, path)) forget_missing_in(*name);
  return folder;
}

int on_fstatat(int at, const char* path, struct stat* facts, int flags) {
  const auto call = [&] { return REAL(fstatat)(at, path, facts, flags); };
  return look_up(at, path, [&] { return examine(facts, call); });
}

int on_stat(const char* path, struct stat* facts) { return on_fstatat(AT_FDCWD, path, facts, 0); }

int on_lstat(const char* path, struct stat* facts) {
  return on_fstatat(AT_FDCWD, path, facts, AT_SYMLINK_NOFOLLOW);
}

int on_fstat(int descriptor, struct stat* facts) {
  return examine(facts, [&] { return REAL(fstat)(descriptor, facts); });
}

int on_access(const char* path, int mode) {
  return look_up(AT_FDCWD, path, [&] { return REAL(access)(path, mode); });
}

int on_mkdir(const char* path, mode_t mode) {
  return change(AT_FDCWD, path, [&] { return REAL(mkdir)(path, mode); });
}

int on_unlinkat(int at, const char* path, int flags) {
  return change(at, path, [&] { return REAL(unlinkat)(at, path, flags); });
}

int on_unlink(const char* path) { return on_unlinkat(AT_FDCWD, path, 0); }
int on_rmdir(const char* path) { return on_unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }

int on_remove(const char* path) {
  return change(AT_FDCWD, path, [&] { return REAL(remove)(path); });
}

int on_renameat2(int from_at, const char* from, int to_at, const char* to, unsigned flags) {
  const auto call = [&] { return REAL(renameat2)(from_at, from, to_at, to, flags); };
  return change(from_at, from, [&] { return change(to_at, to, call); });
}

int on_rename(const char* from, const char* to) {
  return on_renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int on_linkat(int from_at, const char* from, int to_at, const char* to, int flags) {
  return change(to_at, to, [&] { return REAL(linkat)(from_at, from, to_at, to, flags); });
}

int on_link(const char* from, const char* to) { return on_linkat(AT_FDCWD, from, AT_FDCWD, to, 0); }

int on_symlink(const char* target, const char* path) {
  return change(AT_FDCWD, path, [&] { return REAL(symlink)(target, path); });
}

}  // extern "C"

INTERPOSE(open, on_open);
INTERPOSE(open64, on_open);
INTERPOSE(openat, on_openat);
INTERPOSE(openat64, on_openat);
INTERPOSE(fopen, on_fopen);
INTERPOSE(fopen64, on_fopen);
INTERPOSE(opendir, on_opendir);
INTERPOSE(fstatat, on_fstatat);
INTERPOSE(fstatat64, on_fstatat);
INTERPOSE(stat, on_stat);
INTERPOSE(stat64, on_stat);
INTERPOSE(lstat, on_lstat);
INTERPOSE(lstat64, on_lstat);
INTERPOSE(fstat, on_fstat);
INTERPOSE(fstat64, on_fstat);
INTERPOSE(access, on_access);
INTERPOSE(mkdir, on_mkdir);
INTERPOSE(unlinkat, on_unlinkat);
INTERPOSE(unlink, on_unlink);
INTERPOSE(rmdir, on_rmdir);
INTERPOSE(remove, on_remove);
INTERPOSE(renameat2, on_renameat2);
INTERPOSE(rename, on_rename);
INTERPOSE(linkat, on_linkat);
INTERPOSE(link, on_link);
INTERPOSE(symlink, on_symlink);

}  // namespace belay::node_cache
