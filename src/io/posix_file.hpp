#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <optional>
#include <string_view>
#include <utility>

#include "io/file_system.hpp"

namespace belay::detail {

/// Throws for `number`, an errno. `action` follows "cannot".
[[noreturn]] void fail_with_errno(int number, std::string_view action,
                                  const std::filesystem::path& path);

/// An NFS client remembers for a while which names a folder has and lacks. This makes it ask again.
/// Returns whether the folder can be opened.
bool refresh_lookups(const std::filesystem::path& folder);
/// Nothing if there is no such name, not even one that another node has just made.
std::optional<struct stat> look_up(const std::filesystem::path& path, bool follows_link = false);

/// Whether files there live in RAM.
bool is_in_memory(const std::filesystem::path& path);
bool is_on_nfs(const std::filesystem::path& path);
/// Whether MPI-IO would need byte-range locks to write this file, and cannot have them.
bool lacks_needed_locks(const std::filesystem::path& file);

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags);
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

class PosixFile : public File {
 public:
  PosixFile(std::filesystem::path path, OpenMode mode);

  std::uint64_t size() override;
  std::size_t read(std::uint64_t offset, std::span<std::byte> bytes) override;
  void write(std::uint64_t offset, std::span<const std::byte> bytes) override;
  void reserve(std::uint64_t offset, std::uint64_t length) override;
  void resize(std::uint64_t length) override;
  void start_writeback(std::uint64_t offset, std::uint64_t length) override;
  void drop_cache() override;
  void sync() override;
  void close() override;

 private:
  void reserve_in_memory(std::uint64_t offset, std::uint64_t length);

  std::filesystem::path path_;
  Descriptor descriptor_;
  bool is_uncached_ = false;
};

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace belay::detail
