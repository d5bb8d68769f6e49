#pragma once

#include <functional>
#include <vector>

#include "disk/byte_source.hpp"
#include "disk/genericio/format.hpp"

namespace belay::detail::gio {

/// One rank's part of one column.
struct Block {
  std::uint64_t start = 0;
  std::uint64_t stored_bytes = 0;  ///< Without the CRC that follows.
  std::uint64_t bytes = 0;
  std::string filters{};  ///< Their names, joined by '+'.
};

using Done = std::function<void(std::uint64_t bytes)>;

/// Whether these bytes are followed by their CRC.
bool matches_crc(ByteSource& file, std::uint64_t start, std::uint64_t bytes);

/// Reads a block in pieces. Its one CRC covers it all, so the first read goes through all of it and
/// notes the CRC after each piece. Later reads fetch and verify just the pieces that they need.
class BlockReader {
 public:
  BlockReader(Block block, std::endian order) : block_(std::move(block)), order_(order) {}

  /// Errors continue the words "the block ...".
  void read(ByteSource& file, std::uint64_t offset, std::span<std::byte> destination,
            const Done& done = {});
  /// The memory that it holds.
  [[nodiscard]] std::size_t footprint() const;
  /// Keeps only the CRCs.
  void drop_piece();

 private:
  void open_frame(ByteSource& file);
  void read_through(ByteSource& file, std::uint64_t offset, std::span<std::byte> destination,
                    const Done& done);
  void fetch(ByteSource& file, std::uint64_t piece);
  void decompress(ByteSource& file, std::uint64_t piece, std::size_t length);
  void hand_over(std::uint64_t piece, std::uint64_t offset, std::span<std::byte> destination) const;

  static constexpr std::uint64_t no_piece = UINT64_MAX;

  Block block_;
  std::endian order_;
  std::uint64_t piece_bytes_ = std::uint64_t{256} << 10;
  std::uint64_t plain_start_ = 0;        // Of data that is not compressed.
  std::vector<std::byte> frame_header_;  // Empty for such data.
  std::uint64_t expected_crc_ = 0;
  std::vector<std::uint64_t> crcs_before_;  // Of each piece and of the end, once it is verified.
  std::vector<std::byte> piece_;
  std::uint64_t verified_piece_ = no_piece;
};

}  // namespace belay::detail::gio
