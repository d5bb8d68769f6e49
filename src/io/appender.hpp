#pragma once

#include <vector>

#include "io/file_system.hpp"

namespace belay::detail {

/// Writes a range of a file from front to back. It gathers small pieces, passes large ones straight
/// on, and keeps the device busy so that little is left for the sync.
class Appender {
 public:
  /// Positions count from `base`, where the structure that is being written starts in the file.
  Appender(ByteSink& file, std::uint64_t base, std::uint64_t position);

  [[nodiscard]] std::uint64_t position() const { return written_to_ + gathered_.size(); }
  void append(std::span<const std::byte> bytes);
  void flush();

  static constexpr std::size_t capacity = std::size_t{256} << 10;

 private:
  void write(std::span<const std::byte> bytes);

  ByteSink& file_;
  std::uint64_t base_;
  std::uint64_t written_to_;
  std::uint64_t written_back_to_;
  std::vector<std::byte> gathered_;
};

}  // namespace belay::detail
