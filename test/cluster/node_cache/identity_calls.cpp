// libc's calls that tell which host and which file system this is.

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <string_view>

#include "missing_names.hpp"

namespace belay::node_cache {
namespace {

// MPI keeps the real name, by which it finds the ranks that it can reach through shared memory.
void rename_host(const void* caller, char* name, std::size_t room) {
  Dl_info object{};
  if (settings().host.empty() || dladdr(caller, &object) == 0) return;
  const std::string_view file = object.dli_fname;
  if (file == program_invocation_name || file.find("/libbelay") != std::string_view::npos) {
    std::snprintf(name, room, "%s", settings().host.c_str());
  }
}

void retype(int at, const char* path, struct statfs* facts) {
  if (settings().reports_nfs && cached_path(at, path)) facts->f_type = NFS_SUPER_MAGIC;
}

}  // namespace

extern "C" {

int on_gethostname(char* name, size_t room) {
  if (REAL(gethostname)(name, room) != 0) return -1;
  rename_host(__builtin_return_address(0), name, room);
  return 0;
}

int on_uname(utsname* names) {
  if (REAL(uname)(names) != 0) return -1;
  rename_host(__builtin_return_address(0), names->nodename, sizeof names->nodename);
  return 0;
}

int on_statfs(const char* path, struct statfs* facts) {
  if (look_up(AT_FDCWD, path, [&] { return REAL(statfs)(path, facts); }) != 0) return -1;
  retype(AT_FDCWD, path, facts);
  return 0;
}

int on_fstatfs(int descriptor, struct statfs* facts) {
  if (REAL(fstatfs)(descriptor, facts) != 0) return -1;
  retype(descriptor, ".", facts);
  return 0;
}

}  // extern "C"

INTERPOSE(gethostname, on_gethostname);
INTERPOSE(uname, on_uname);
INTERPOSE(statfs, on_statfs);
INTERPOSE(statfs64, on_statfs);
INTERPOSE(fstatfs, on_fstatfs);
INTERPOSE(fstatfs64, on_fstatfs);

}  // namespace belay::node_cache
