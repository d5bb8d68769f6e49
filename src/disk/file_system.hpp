#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

// Every call is local, and may come from any thread. A failure throws ErrorCode::no_space or
// ErrorCode::io_failed with the path.

namespace belay::detail {

/// An open file. The destructor closes it and ignores errors.
class File {
 public:
  virtual ~File() = default;

  [[nodiscard]] virtual std::uint64_t size() = 0;
  /// Returns how much was read, which is less than was asked only at the end of the file.
  [[nodiscard]] virtual std::size_t read(std::uint64_t offset, std::span<std::byte> bytes) = 0;
  virtual void write(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  /// Makes sure of room for this range. The file may grow to hold it.
  virtual void reserve(std::uint64_t offset, std::uint64_t length) = 0;
  virtual void resize(std::uint64_t length) = 0;
  /// A hint: this range is written, and sync() will follow.
  virtual void start_writeback(std::uint64_t offset, std::uint64_t length) = 0;
  virtual void sync() = 0;
  virtual void close() = 0;
};

/// Held until it is destroyed or the process dies.
class FileLock {
 public:
  virtual ~FileLock() = default;

  /// False on a file system that has no locks.
  [[nodiscard]] virtual bool enforced() const = 0;
};

enum class OpenMode {
  read,
  write,   ///< The file must exist.
  create,  ///< Makes the file if it is missing, and keeps what it holds.
};

struct FileStatus {
  enum class Kind { missing, file, folder, other };

  Kind kind = Kind::missing;
  std::uint64_t bytes = 0;

  [[nodiscard]] bool exists() const { return kind != Kind::missing; }
};

using Hints = std::map<std::string, std::string>;

class FileSystem {
 public:
  using Path = std::filesystem::path;

  virtual ~FileSystem() = default;

  /// Only regular files.
  [[nodiscard]] virtual std::unique_ptr<File> open(const Path& path, OpenMode mode) = 0;
  /// The same, but writes go through MPI-IO, so the thread must be one that may call MPI. `self`
  /// holds only this rank, and no other thread uses it. The file's own name has no colon.
  [[nodiscard]] virtual std::unique_ptr<File> open_through_mpi(const Path& path, OpenMode mode,
                                                               MPI_Comm self,
                                                               const Hints& hints) = 0;

  /// Follows links.
  [[nodiscard]] virtual FileStatus status(const Path& path) = 0;
  /// The names in a folder, sorted.
  [[nodiscard]] virtual std::vector<std::string> list(const Path& folder) = 0;
  /// Its parent must exist. It may exist itself.
  virtual void make_folder(const Path& folder) = 0;
  /// Replaces `to`, atomically.
  virtual void rename(const Path& from, const Path& to) = 0;
  /// Gives a file a second name. False where the file system cannot.
  [[nodiscard]] virtual bool link(const Path& from, const Path& to) = 0;
  /// A file or an empty folder. It may be missing.
  virtual void remove(const Path& path) = 0;
  /// Makes the folder's names durable.
  virtual void sync_folder(const Path& folder) = 0;
  /// Makes the file and locks it, or throws ErrorCode::in_use. Letting go removes the file.
  [[nodiscard]] virtual std::unique_ptr<FileLock> lock(const Path& path) = 0;
};

std::unique_ptr<FileSystem> make_posix_file_system();

}  // namespace belay::detail
