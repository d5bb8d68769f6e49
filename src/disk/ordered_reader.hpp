#pragma once

#include <bit>
#include <functional>

#include "disk/checkpoint_file.hpp"

namespace belay::detail {

/// Reads an array as CheckpointReader::in_order gives it. It takes many stretches at once, in the
/// order in which they are stored.
class OrderedReader {
 public:
  /// A stretch, and where it lies in the stored array.
  struct Run {
    std::uint64_t part = 0;
    std::uint64_t place = 0;
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };
  /// Returns nothing after the last.
  using Runs = std::function<std::optional<Run>()>;

  OrderedReader(CheckpointFile& file, std::size_t array);

  /// Of all stretches.
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] Stretch next(std::endian order = std::endian::native);
  [[nodiscard]] bool has_ended_batch() const { return next_ == batch_.size(); }

 private:
  void follow_patches(const StoredName& name);
  void read_batch();

  CheckpointFile& file_;
  std::size_t array_;
  std::uint64_t unit_bytes_;  // What a stretch's place counts.
  std::uint64_t bytes_;
  Runs runs_;
  Words table_;  // In place of the file, for a table.
  std::optional<Run> rest_;
  std::vector<Run> batch_;
  std::vector<std::uint64_t> starts_;  // Of its runs, in the buffer.
  std::size_t next_ = 0;
  std::vector<std::byte> buffer_;
};

}  // namespace belay::detail
