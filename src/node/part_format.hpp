#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "belay/options.hpp"
#include "belay/snapshot_info.hpp"
#include "encode/block_pass.hpp"

// The files of docs/node.md: their names, and the bytes of their headers and tables.

namespace belay::detail {

inline constexpr std::uint64_t part_header_bytes = 4096;
inline constexpr std::size_t most_stored_identity_bytes = 1024;
/// Of a stripe's data pieces, and of its parity pieces.
inline constexpr int most_stripe_pieces = 128;
inline constexpr std::string_view node_lock_name = "lock";
inline constexpr std::string_view restore_mark_prefix = "restoring-";

std::string node_folder_name(int node);
bool is_node_folder_name(std::string_view name);
std::string run_folder_name(std::string_view identity);
bool is_run_folder_name(std::string_view name);

struct PartName {
  int slot = 0;
  int rank = 0;    ///< That wrote it.
  int number = 0;  ///< 0 for the rank's image, and from 1 for the parity that it holds.

  static std::optional<PartName> parse(const std::string& text);
  [[nodiscard]] std::string text() const;
  bool operator==(const PartName&) const = default;
};

/// One writing of a snapshot into a slot, on all ranks.
struct SlotCopy {
  std::int64_t stamp = 0;        ///< Rises with every writing, across launches too.
  std::int64_t first_stamp = 0;  ///< Stays when a repair writes the snapshot again.
  SnapshotInfo info{};
  int slot = 0;
  int ranks = 0;
  Redundancy scheme{};
  bool has_fields = false;  ///< Releases that do not know them must refuse it.

  [[nodiscard]] bool is_newer_than(const SlotCopy& other) const {
    return std::pair(first_stamp, stamp) > std::pair(other.first_stamp, other.stamp);
  }
};

/// The numbers are stored in files.
enum class PartState : std::uint8_t {
  blank = 0,
  sealed = 1,     ///< Complete, but other parts may not be.
  committed = 2,  ///< All parts of its copy were sealed.
};

/// Enough to rebuild an image and to verify the result.
struct ImageFacts {
  int rank = -1;
  std::uint64_t bytes = 0;
  std::uint64_t digest = 0;
};

struct PartHeader {
  PartState state = PartState::blank;
  SlotCopy copy{};
  int rank = 0;
  int number = 0;
  int parity_index = 0;
  std::uint64_t bytes = 0;            ///< Of its blocks.
  std::uint64_t digest = 0;           ///< Of its table.
  std::vector<ImageFacts> sources{};  ///< Of parity: one per lane.
  std::string identity{};

  [[nodiscard]] PartName name() const { return {copy.slot, rank, number}; }
  [[nodiscard]] std::uint64_t table_bytes() const { return 8 * block_count(bytes); }
  [[nodiscard]] std::uint64_t tables_offset() const { return part_header_bytes + bytes; }
  [[nodiscard]] std::uint64_t copy_offset() const { return tables_offset() + (2 * table_bytes()); }
  [[nodiscard]] std::uint64_t file_bytes() const { return copy_offset() + part_header_bytes; }
  [[nodiscard]] std::size_t block_length(std::uint64_t block) const {
    return std::min<std::uint64_t>(block_bytes, bytes - (block * block_bytes));
  }
};

std::string encode_part_header(const PartHeader& header);
/// Throws damaged, unknown_format or too_new.
PartHeader decode_part_header(std::string_view bytes);

std::string encode_table(std::span<const std::uint64_t> checksums);
std::uint64_t digest_of(std::span<const std::uint64_t> checksums);

}  // namespace belay::detail
