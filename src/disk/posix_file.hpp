#pragma once

#include <cerrno>
#include <string_view>
#include <utility>

#include "disk/file_system.hpp"

namespace belay::detail {

/// Throws for `number`, an errno. `action` follows "cannot".
[[noreturn]] void fail_with_errno(int number, std::string_view action,
                                  const std::filesystem::path& path);

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags);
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
  void sync() override;
  void close() override;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
};

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace belay::detail
