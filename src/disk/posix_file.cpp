#include "disk/posix_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <system_error>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace belay::detail {
namespace {

int flags_of(OpenMode mode) {
  // Opening a pipe would otherwise wait for its other end.
  if (mode == OpenMode::read) return O_RDONLY | O_NONBLOCK;
  return mode == OpenMode::write ? O_RDWR : O_RDWR | O_CREAT;
}

}  // namespace

void fail_with_errno(int number, std::string_view action, const std::filesystem::path& path) {
  const bool full = number == ENOSPC || number == EDQUOT || number == EFBIG;
  fail(full ? ErrorCode::no_space : ErrorCode::io_failed, {.path = path}, "cannot {}: {}", action,
       std::generic_category().message(number));
}

Descriptor::Descriptor(const std::filesystem::path& path, int flags)
    : number_(uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); })) {
  if (number_ < 0) fail_with_errno(errno, (flags & O_CREAT) != 0 ? "create it" : "open it", path);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

PosixFile::PosixFile(std::filesystem::path path, OpenMode mode)
    : path_(std::move(path)), descriptor_(path_, flags_of(mode)) {
  struct stat facts{};
  if (::fstat(descriptor_.get(), &facts) != 0) fail_with_errno(errno, "examine it", path_);
  if (!S_ISREG(facts.st_mode)) {
    fail(ErrorCode::unknown_format, {.path = path_}, "it is not a regular file");
  }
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
    if (count == 0) break;
    done += count;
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
  }
}

void PosixFile::reserve(std::uint64_t offset, std::uint64_t length) {
  if (length == 0) return;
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
