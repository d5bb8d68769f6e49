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

class Claim;
struct ClaimOptions;

class ByteSink {
 public:
  virtual ~ByteSink() = default;

  virtual void write(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  /// A hint: this range is written, and a sync will follow.
  virtual void start_writeback(std::uint64_t offset, std::uint64_t length) = 0;
};

/// An open file. The destructor closes it and ignores errors.
class File : public ByteSink {
 public:
  [[nodiscard]] virtual std::uint64_t size() = 0;
  /// Returns how much was read, which is less than was asked only at the end of the file.
  [[nodiscard]] virtual std::size_t read(std::uint64_t offset, std::span<std::byte> bytes) = 0;
  /// Makes sure of room for this range. The file may grow to hold it.
  virtual void reserve(std::uint64_t offset, std::uint64_t length) = 0;
  virtual void resize(std::uint64_t length) = 0;
  /// Forgets what this node has cached of it and synced, so that it sees what others have written.
  virtual void drop_cache() = 0;
  virtual void sync() = 0;
  virtual void close() = 0;
};

enum class OpenMode {
  read,
  read_uncached,  ///< In whole pages of 64 KiB, into memory that is aligned to one.
  write,          ///< The file must exist, and be no link.
  create,         ///< A new file, in place of any file or link of that name.
};

struct FileStatus {
  enum class Kind { missing, file, folder, other };

  Kind kind = Kind::missing;
  std::uint64_t bytes = 0;
  bool is_link = false;     ///< A symbolic one. The rest is of what it leads to.
  std::uint64_t names = 0;  ///< Its hard links.

  [[nodiscard]] bool exists() const { return kind != Kind::missing; }
  /// Also by a link that leads nowhere.
  [[nodiscard]] bool is_taken() const { return exists() || is_link; }
  [[nodiscard]] bool is_real_folder() const { return kind == Kind::folder && !is_link; }
};

using Hints = std::map<std::string, std::string>;

class FileSystem {
 public:
  using Path = std::filesystem::path;

  virtual ~FileSystem() = default;

  /// Only regular files.
  [[nodiscard]] virtual std::unique_ptr<File> open(const Path& path, OpenMode mode) = 0;
  /// For writing through MPI-IO, so the thread must be one that may call MPI. `self`
  /// holds only this rank, and no other thread uses it. The file's own name has no colon.
  [[nodiscard]] virtual std::unique_ptr<File> open_through_mpi(const Path& path, OpenMode mode,
                                                               MPI_Comm self,
                                                               const Hints& hints) = 0;

  [[nodiscard]] virtual FileStatus status(const Path& path) = 0;
  /// The names in a folder, sorted.
  [[nodiscard]] virtual std::vector<std::string> list(const Path& folder) = 0;
  /// Its parent must exist. It may exist itself.
  virtual void make_folder(const Path& folder) = 0;
  /// Replaces `to`, atomically.
  virtual void rename(const Path& from, const Path& to) = 0;
  /// Gives a file a second name. False where the file system cannot.
  [[nodiscard]] virtual bool link(const Path& from, const Path& to) = 0;
  /// The symbolic links in a folder, by name, and what they hold.
  [[nodiscard]] virtual std::map<std::string, Path> links_in(const Path& folder) = 0;
  virtual void make_link(const Path& target, const Path& link) = 0;
  /// A file, a link or an empty folder. It may be missing.
  virtual void remove(const Path& path) = 0;
  /// Makes the folder's names durable.
  virtual void sync_folder(const Path& folder) = 0;
  [[nodiscard]] virtual std::unique_ptr<Claim> claim(const Path& file,
                                                     const ClaimOptions& options) = 0;
};

std::unique_ptr<FileSystem> make_posix_file_system();

}  // namespace belay::detail
