#include "io/posix_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "base/thread.hpp"
#include "base/work_count.hpp"
#include "io/node_memory.hpp"

namespace belay::detail {
namespace {

using Path = std::filesystem::path;

int flags_for(const Path& path, OpenMode mode) {
  if (mode == OpenMode::write) return O_RDWR | O_NOFOLLOW;
  // Opening a pipe would otherwise wait for its other end.
  if (mode != OpenMode::create) return O_RDONLY | O_NONBLOCK;
  ::unlink(path.c_str());
  return O_RDWR | O_CREAT | O_EXCL;
}

Path parent_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// Repeats a call that did not find `path`.
template <class Call>
int with_fresh_lookup(const Path& path, Call call) {
  const int result = uninterrupted(call);
  if (result >= 0 || (errno != ENOENT && errno != ESTALE)) return result;
  refresh_lookups(parent_of(path));
  return uninterrupted(call);
}

bool has_type(const Path& path, decltype(statfs::f_type) type) {
  struct statfs facts{};
  return with_fresh_lookup(path, [&] { return ::statfs(path.c_str(), &facts); }) == 0 &&
         facts.f_type == type;
}

}  // namespace

void fail_with_errno(int number, std::string_view action, const std::filesystem::path& path) {
  const bool full = number == ENOSPC || number == EDQUOT || number == EFBIG;
  fail(full ? ErrorCode::no_space : ErrorCode::io_failed, {.path = path}, "cannot {}: {}", action,
       std::generic_category().message(number));
}

bool refresh_lookups(const Path& folder) {
  const auto open = [&] {
    const Descriptor opened(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return opened.get() >= 0 ? 0 : errno;
  };
  const int number = open();
  if (number != ENOENT && number != ESTALE) return number == 0;
  return parent_of(folder) != folder && refresh_lookups(parent_of(folder)) && open() == 0;
}

std::optional<struct stat> look_up(const Path& path, bool follows_link) {
  struct stat facts{};
  const auto examine = [&] { return (follows_link ? ::stat : ::lstat)(path.c_str(), &facts); };
  if (with_fresh_lookup(path, examine) == 0) return facts;
  if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP) return std::nullopt;
  fail_with_errno(errno, "examine it", path);
}

bool is_in_memory(const Path& path) { return has_type(path, TMPFS_MAGIC); }
bool is_on_nfs(const Path& path) { return has_type(path, NFS_SUPER_MAGIC); }

bool lacks_needed_locks(const Path& file) {
  if (!is_on_nfs(file)) return false;
  const Descriptor descriptor(file, O_RDONLY);
  struct flock range{};
  range.l_type = F_RDLCK;
  range.l_len = 1;
  return ::fcntl(descriptor.get(), F_SETLK, &range) != 0 && errno != EAGAIN && errno != EACCES;
}

Descriptor::Descriptor(const std::filesystem::path& path, int flags)
    : number_(
          with_fresh_lookup(path, [&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); })) {
  if (number_ < 0) fail_with_errno(errno, (flags & O_CREAT) != 0 ? "create it" : "open it", path);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

PosixFile::PosixFile(std::filesystem::path path, OpenMode mode)
    : path_(std::move(path)), descriptor_(path_, flags_for(path_, mode)) {
  struct stat facts{};
  if (::fstat(descriptor_.get(), &facts) != 0) fail_with_errno(errno, "examine it", path_);
  if (!S_ISREG(facts.st_mode)) {
    fail(ErrorCode::unknown_format, {.path = path_}, "it is not a regular file");
  }
  if (mode != OpenMode::read_uncached) return;
  is_uncached_ = ::fcntl(descriptor_.get(), F_SETFL, O_DIRECT) == 0;
  if (!is_uncached_) PosixFile::drop_cache();
}

std::uint64_t PosixFile::size() {
  struct stat facts{};
  if (::fstat(descriptor_.get(), &facts) != 0) fail_with_errno(errno, "examine it", path_);
  return facts.st_size;
}

std::size_t PosixFile::read(std::uint64_t offset, std::span<std::byte> bytes) {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = uninterrupted([&] {
      return ::pread(descriptor_.get(), bytes.data() + done, bytes.size() - done, offset + done);
    });
    if (count < 0) fail_with_errno(errno, "read it", path_);
    done += count;
    count_work();
    // An uncached read cannot go on from the middle of a page, where only the file's end puts it.
    if (count == 0 || (is_uncached_ && done % 4096 != 0)) break;
  }
  return done;
}

void PosixFile::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = uninterrupted(
        [&] { return ::pwrite(descriptor_.get(), bytes.data(), bytes.size(), offset); });
    if (count <= 0) fail_with_errno(count == 0 ? ENOSPC : errno, "write it", path_);
    bytes = bytes.subspan(count);
    offset += count;
    count_work();
  }
}

void PosixFile::reserve(std::uint64_t offset, std::uint64_t length) {
  if (length == 0) return;
  if (is_in_memory(path_)) return reserve_in_memory(offset, length);
  // Not posix_fallocate: where the file system cannot, that writes a byte to every page.
  if (uninterrupted([&] { return ::fallocate(descriptor_.get(), 0, offset, length); }) == 0) return;
  int number = errno;
  if (number == EOPNOTSUPP || number == ENOSYS || number == EINVAL) {
    struct statvfs room{};
    if (::fstatvfs(descriptor_.get(), &room) != 0 || room.f_blocks == 0) return;
    if (room.f_bavail * room.f_frsize >= length) return;
    number = ENOSPC;
  }
  fail_with_errno(number, "reserve " + format_bytes(length), path_);
}

// A tmpfs takes its pages from the job's memory, past whose limit lies the OOM killer. And a signal
// undoes the whole call, so under a profiler's timer a long one would never end.
void PosixFile::reserve_in_memory(std::uint64_t offset, std::uint64_t length) {
  constexpr std::uint64_t least_piece = std::uint64_t{1} << 20;
  // Up to so many ranks may be taking the same spare memory at this moment.
  constexpr std::uint64_t rivals = 256;
  for (std::uint64_t done = 0; done < length;) {
    const std::uint64_t spare = spare_memory_bytes();
    if (length - done > spare) {
      fail(ErrorCode::no_space, {.path = path_},
           "cannot reserve {}: files there take the job's memory, of which {} is to spare",
           format_bytes(length), format_bytes(spare + done));
    }
    const std::uint64_t piece = std::min(length - done, std::max(least_piece, spare / rivals));
    const BlockedSignals blocked;
    if (uninterrupted([&] { return ::fallocate(descriptor_.get(), 0, offset + done, piece); }) !=
        0) {
      const int number = errno;
      fail_with_errno(number, "reserve " + format_bytes(length), path_);
    }
    done += piece;
  }
}

void PosixFile::drop_cache() { ::posix_fadvise(descriptor_.get(), 0, 0, POSIX_FADV_DONTNEED); }

void PosixFile::resize(std::uint64_t length) {
  if (uninterrupted([&] { return ::ftruncate(descriptor_.get(), length); }) != 0) {
    fail_with_errno(errno, "resize it", path_);
  }
}

void PosixFile::start_writeback(std::uint64_t offset, std::uint64_t length) {
  // It does not wait, so an error stays for sync() to report.
  ::sync_file_range(descriptor_.get(), offset, length, SYNC_FILE_RANGE_WRITE);
}

void PosixFile::sync() {
  if (uninterrupted([&] { return ::fdatasync(descriptor_.get()); }) != 0) {
    fail_with_errno(errno, "sync it", path_);
  }
}

void PosixFile::close() {
  if (::close(descriptor_.release()) != 0 && errno != EINTR) {
    fail_with_errno(errno, "close it", path_);
  }
}

}  // namespace belay::detail
