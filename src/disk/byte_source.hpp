#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/fail.hpp"
#include "io/file_system.hpp"

namespace belay::detail {

/// Runs `work`, and again after a growing pause while it throws ErrorCode::io_failed.
template <class Work>
decltype(auto) with_retries(int retries, Work&& work) {
  using std::chrono::milliseconds;
  for (milliseconds pause(2);; pause = std::min(4 * pause, milliseconds(1000))) {
    try {
      return work();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::io_failed || retries-- <= 0) throw;
    }
    std::this_thread::sleep_for(pause);
  }
}

/// Stored bytes: a file, or a dataset in one.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  [[nodiscard]] virtual std::uint64_t size() const = 0;
  /// What they take in the file.
  [[nodiscard]] virtual std::uint64_t stored_size() const { return size(); }
  /// All of them, or throws.
  virtual void read(std::uint64_t offset, std::span<std::byte> bytes) = 0;
};

class FileSource final : public ByteSource {
 public:
  FileSource(const std::filesystem::path& path, FileSystem& files, int retries)
      : retries_(retries),
        file_(with_retries(retries, [&] { return files.open(path, OpenMode::read); })),
        size_(with_retries(retries, [&] { return file_->size(); })) {}

  [[nodiscard]] std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    if (offset > size_ ||
        with_retries(retries_, [&] { return file_->read(offset, bytes); }) != bytes.size()) {
      fail(ErrorCode::damaged, "it is cut short: {} bytes at offset {} lie past its end",
           bytes.size(), offset);
    }
  }

 private:
  int retries_;
  std::unique_ptr<File> file_;
  std::uint64_t size_;
};

}  // namespace belay::detail
