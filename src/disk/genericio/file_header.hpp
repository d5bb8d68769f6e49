#pragma once

#include <optional>

#include "disk/genericio/block.hpp"

namespace belay::detail::gio {

/// The byte order that the magic at the start of a file stands for.
std::optional<std::endian> order_of(ByteSource& file);

/// Where a file's block records are. They grow as ranks times columns, so they stay in the file.
struct BlockTable {
  std::uint64_t start = 0;
  std::uint64_t record_bytes = 0;  ///< 0 if there is none.
};

/// The header of one file. It has matched its CRC, and its blocks lie apart and within the file.
struct FileHeader : Tables {
  explicit FileHeader(ByteSource& file);

  std::endian order = std::endian::little;
  bool names_global_ranks = false;
  bool is_filtered = false;
  BlockTable blocks;
  std::uint64_t tables_end = 0;
  std::uint64_t bytes = 0;  ///< Without its CRC.
  std::uint64_t data_end = 0;
};

/// Finds the blocks of a file whose header has been read.
class BlockFinder {
 public:
  BlockFinder(std::span<const Column> columns, std::endian order);

  /// `place` is that of `rank` in its file's table.
  [[nodiscard]] Block find(ByteSource& file, const BlockTable& table, const Rank& rank,
                           std::uint64_t place, std::size_t column) const;
  [[nodiscard]] std::uint64_t row_bytes() const { return bytes_before_.back(); }

 private:
  std::vector<std::uint64_t> bytes_before_{0};  // In a row, before each column and the end.
  std::endian order_;
};

}  // namespace belay::detail::gio
