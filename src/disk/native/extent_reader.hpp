#pragma once

#include <optional>
#include <vector>

#include "disk/native/index.hpp"

namespace belay::detail {

/// Reads and verifies one writer's part of one array, in the file's byte order.
class ExtentReader {
 public:
  ExtentReader(Index& index, std::size_t array, int writer);

  [[nodiscard]] std::size_t array() const { return array_; }
  [[nodiscard]] int writer() const { return writer_; }
  [[nodiscard]] const ExtentRecord& extent() const { return extent_; }
  /// Where the extent starts in the bytes of the whole array.
  [[nodiscard]] std::uint64_t start() const { return start_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::size_t length_of(std::uint64_t block) const;

  /// `offset` counts from the start of the extent.
  void read(std::uint64_t offset, std::span<std::byte> destination);
  BlockRecord record(std::uint64_t block);

 private:
  /// Reads as many whole blocks as lie in a row and stay in the cache. Returns their bytes.
  std::size_t read_run(std::uint64_t first, std::span<std::byte> destination, bool streaming);
  void unpack(std::uint64_t block, const BlockRecord& stored, std::span<std::byte> destination);
  [[noreturn]] void fail_at(std::uint64_t block, std::string_view cause) const;

  Index& index_;
  std::size_t array_;
  int writer_;
  WriterRecord segment_;
  ExtentRecord extent_;
  std::uint64_t start_;
  std::uint64_t bytes_;

  std::vector<std::byte> records_;
  std::uint64_t first_record_ = 0;
  std::vector<std::byte> packed_;
  std::vector<std::byte> whole_block_;
  std::optional<std::uint64_t> held_block_;  // The one in there.
  std::vector<std::byte> landing_;
};

}  // namespace belay::detail
