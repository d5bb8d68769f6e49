#include "disk/file_system.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/fail.hpp"
#include "disk/mpi_file.hpp"
#include "disk/posix_file.hpp"

namespace belay::detail {
namespace {

using Path = std::filesystem::path;

class PosixLock final : public FileLock {
 public:
  explicit PosixLock(Path path) : path_(std::move(path)) {
    // The last holder may remove the file between our opening and locking it.
    for (int tries = 0; tries < 10; ++tries) {
      descriptor_.emplace(path_, O_RDWR | O_CREAT | O_NOFOLLOW);
      if (uninterrupted([&] { return ::flock(descriptor_->get(), LOCK_EX | LOCK_NB); }) != 0) {
        if (errno == EWOULDBLOCK) break;
        if (errno != ENOLCK && errno != ENOSYS && errno != EOPNOTSUPP) {
          fail_with_errno(errno, "lock it", path_);
        }
        enforced_ = false;
      }
      if (still_named()) return;
    }
    fail(ErrorCode::in_use, {.path = path_.parent_path()},
         "another live job is using this folder; give each job its own");
  }
  PosixLock(const PosixLock&) = delete;
  PosixLock& operator=(const PosixLock&) = delete;
  ~PosixLock() override {
    if (still_named()) ::unlink(path_.c_str());
  }

  bool enforced() const override { return enforced_; }

 private:
  bool still_named() const {
    struct stat held{};
    struct stat named{};
    return ::fstat(descriptor_->get(), &held) == 0 && ::stat(path_.c_str(), &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
  }

  Path path_;
  std::optional<Descriptor> descriptor_;
  bool enforced_ = true;
};

class PosixFileSystem final : public FileSystem {
 public:
  std::unique_ptr<File> open(const Path& path, OpenMode mode) override {
    return std::make_unique<PosixFile>(path, mode);
  }

  std::unique_ptr<File> open_through_mpi(const Path& path, OpenMode mode, MPI_Comm self,
                                         const Hints& hints) override {
    return open_mpi_file(path, mode, self, hints);
  }

  FileStatus status(const Path& path) override {
    struct stat facts{};
    if (::stat(path.c_str(), &facts) != 0) {
      if (errno == ENOENT || errno == ENOTDIR) return {};
      fail_with_errno(errno, "examine it", path);
    }
    if (S_ISREG(facts.st_mode)) {
      return {FileStatus::Kind::file, static_cast<std::uint64_t>(facts.st_size)};
    }
    return {S_ISDIR(facts.st_mode) ? FileStatus::Kind::folder : FileStatus::Kind::other};
  }

  std::vector<std::string> list(const Path& folder) override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) fail_with_errno(error.value(), "list it", folder);
    std::ranges::sort(names);
    return names;
  }

  void make_folder(const Path& folder) override {
    if (::mkdir(folder.c_str(), 0777) == 0) return;
    const int number = errno;
    if (number == EEXIST && status(folder).kind == FileStatus::Kind::folder) return;
    fail_with_errno(number, "make this folder", folder);
  }

  void rename(const Path& from, const Path& to) override {
    if (std::rename(from.c_str(), to.c_str()) == 0) return;
    const int number = errno;
    fail_with_errno(number, "rename it to " + to.string(), from);
  }

  bool link(const Path& from, const Path& to) override {
    return ::link(from.c_str(), to.c_str()) == 0;
  }

  void remove(const Path& path) override {
    if (std::remove(path.c_str()) != 0 && errno != ENOENT) {
      fail_with_errno(errno, "remove it", path);
    }
  }

  void sync_folder(const Path& folder) override {
    const Descriptor descriptor(folder, O_RDONLY | O_DIRECTORY);
    // EINVAL: this file system does not sync folders.
    if (uninterrupted([&] { return ::fsync(descriptor.get()); }) != 0 && errno != EINVAL) {
      fail_with_errno(errno, "sync it", folder);
    }
  }

  std::unique_ptr<FileLock> lock(const Path& path) override {
    return std::make_unique<PosixLock>(path);
  }
};

}  // namespace

std::unique_ptr<FileSystem> make_posix_file_system() { return std::make_unique<PosixFileSystem>(); }

}  // namespace belay::detail
