#include "node/private_storage.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fail.hpp"

namespace belay::detail {
namespace {

using Path = std::filesystem::path;
using Status = struct stat;

constexpr int most_links = 40;

Status status_of(const Path& path) {
  const auto status = look_up(path);
  if (!status) fail_with_errno(ENOENT, "examine it", path);
  return *status;
}

bool is_own(const Path& path, mode_t type) {
  const auto status = look_up(path);
  return status && (status->st_mode & S_IFMT) == type && status->st_uid == ::geteuid();
}

void make_if_missing(const Path& folder) {
  if (look_up(folder)) return;
  if (::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    fail_with_errno(errno, "make this folder", folder);
  }
}

// Returns the same folder by a path without links.
Path walk(const Path& path, int& links) {
  Path reached;
  for (const Path& name : path) {
    if (name.empty()) continue;
    const Path next = reached / name;
    make_if_missing(next);
    const Status status = status_of(next);
    if (!S_ISLNK(status.st_mode)) {
      if (!S_ISDIR(status.st_mode)) fail_with_errno(ENOTDIR, "keep node copies there", next);
      reached = next;
      continue;
    }
    if (status.st_uid != ::geteuid() && status.st_uid != 0) {
      fail(ErrorCode::io_failed, {.path = next},
           "it is another user's link, which the node level does not follow");
    }
    std::error_code error;
    const Path target = std::filesystem::read_symlink(next, error);
    if (error || ++links > most_links) {
      fail_with_errno(error ? error.value() : ELOOP, "follow it", next);
    }
    reached = walk(reached / target, links);
  }
  return reached;
}

Path created(Path path) {
  if (has_other_names(path)) ::unlink(path.c_str());
  const int number = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (number >= 0) {
    ::close(number);
  } else if (errno != EEXIST) {
    fail_with_errno(errno, "create it", path);
  } else if (!is_own_file(path) && std::filesystem::exists(std::filesystem::symlink_status(path))) {
    fail(ErrorCode::io_failed, {.path = path}, "it is not a regular file of this user");
  }
  return path;
}

}  // namespace

Path default_node_root() { return fmt::format("/dev/shm/belay-{}", ::geteuid()); }

void make_node_root(const Path& root) {
  if (root == default_node_root()) return make_private_folder(root);
  int links = 0;
  const mode_t mode = status_of(walk(root, links)).st_mode;
  if ((mode & S_IWOTH) != 0 && (mode & S_ISVTX) == 0) {
    fail(ErrorCode::io_failed, {.path = root},
         "any user may replace what is in this folder; set node.directory to a folder inside it");
  }
}

void make_private_folder(const Path& folder) {
  make_if_missing(folder);
  if (!is_own_folder(folder)) {
    fail(ErrorCode::io_failed, {.path = folder},
         "it is a link, a file or another user's; set node.directory to a folder of your own");
  }
  if ((status_of(folder).st_mode & ACCESSPERMS) != S_IRWXU &&
      ::chmod(folder.c_str(), S_IRWXU) != 0) {
    fail_with_errno(errno, "make it private", folder);
  }
}

bool is_own_folder(const Path& path) { return is_own(path, S_IFDIR); }
bool is_own_file(const Path& path) { return is_own(path, S_IFREG); }

bool has_other_names(const Path& path) {
  const auto status = look_up(path);
  return status && status->st_nlink > 1;
}

PrivateFile::PrivateFile(Path path)
    : path_(created(std::move(path))),
      descriptor_(path_, O_RDWR | O_CREAT | O_NOFOLLOW),
      in_memory_(is_in_memory(path_)) {
  // Some file systems have no modes. The folder is private in any case.
  ::fchmod(descriptor_.get(), S_IRUSR | S_IWUSR);
}

PrivateFile::~PrivateFile() {
  if (mapping_ != nullptr) ::munmap(mapping_, capacity_);
}

bool PrivateFile::is_in_place(std::uint64_t bytes) const {
  Status held{};
  Status named{};
  return ::fstat(descriptor_.get(), &held) == 0 && ::lstat(path_.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino &&
         static_cast<std::uint64_t>(held.st_size) == bytes;
}

std::byte* PrivateFile::map(std::uint64_t bytes) {
  if (!in_memory_) return nullptr;
  if (bytes > capacity_) {
    // Room to grow costs only addresses, and spares most regrids a new mapping.
    const std::size_t capacity = bytes + (bytes / 4);
    void* const mapping =
        mapping_ == nullptr
            ? ::mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_.get(), 0)
            : ::mremap(mapping_, capacity_, capacity, MREMAP_MAYMOVE);
    if (mapping == MAP_FAILED) return nullptr;
    mapping_ = mapping;
    capacity_ = capacity;
  }
  auto* const start = static_cast<std::byte*>(mapping_);
#ifdef MADV_POPULATE_WRITE
  // One call is cheaper than a fault per page. Older kernels refuse, and fault.
  const std::size_t from = populated_ - (populated_ % ::getpagesize());
  if (bytes > populated_) ::madvise(start + from, bytes - from, MADV_POPULATE_WRITE);
#endif
  populated_ = bytes;
  return start;
}

}  // namespace belay::detail
