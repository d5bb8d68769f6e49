#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/array_spec.hpp"
#include "belay/checkpoint.hpp"
#include "disk/checkpoint_file.hpp"
#include "io/appender.hpp"

// The structures of docs/formats.md, and their bytes.

namespace belay::detail {

inline constexpr std::string_view belay_magic =
    "\x89"
    "belay\r\n";
inline constexpr std::string_view hdf5_magic = "\x89HDF\r\n\x1a\n";
inline constexpr std::uint32_t format_version = 1;
inline constexpr std::uint64_t header_bytes = 64;
inline constexpr std::uint64_t record_bytes = 40;
inline constexpr std::uint64_t most_catalog_bytes = std::uint64_t{256} << 20;

namespace feature {
inline constexpr std::uint64_t compressed = 1U << 0U;
inline constexpr std::uint64_t subfiles = 1U << 1U;
inline constexpr std::uint64_t data_in_hdf5 = 1U << 2U;
inline constexpr std::uint64_t fields = 1U << 3U;
}  // namespace feature

struct Header {
  std::uint32_t version = format_version;
  std::endian byte_order = std::endian::native;
  std::uint64_t features = 0;
  std::uint64_t file_id = 0;
  std::uint64_t catalog_offset = 0;
  std::uint64_t catalog_bytes = 0;
  std::uint64_t catalog_checksum = 0;

  [[nodiscard]] bool has(std::uint64_t wanted) const { return (features & wanted) != 0; }
  [[nodiscard]] std::uint64_t directory_offset() const { return catalog_offset + catalog_bytes; }
  /// The size of the main file, or of an HDF5 file's index.
  [[nodiscard]] std::uint64_t end(int writers) const {
    return directory_offset() + (writers * record_bytes);
  }
};

struct Catalog {
  Contents contents;
  std::vector<SpecPtr> specs;  ///< Of contents.arrays.
  bool permanent = false;
  std::uint64_t number = 0;
  Compression compression = Compression::none;
  std::string subfile_folder;
  std::vector<std::uint64_t> subfile_bytes;

  void add(SpecPtr spec, std::uint64_t rows, std::string md5);
  [[nodiscard]] std::uint64_t array_bytes(std::size_t array) const {
    return contents.arrays[array].rows * specs[array]->row_bytes;
  }
};

std::string encode_header(const Header& header);
std::string encode_catalog(const Catalog& catalog);
/// These throw unknown_format, too_new or damaged.
Header decode_header(std::string_view bytes);
Catalog decode_catalog(const Header& header, std::string_view bytes);

StorageInfo storage_of(const Header& header, const Catalog& catalog, std::uint64_t main_file_bytes);

struct WriterRecord {
  std::uint64_t file = 0;  ///< 0 is the main one.
  std::uint64_t offset = 0;
  std::uint64_t blocks = 0;
  std::uint64_t data_bytes = 0;

  [[nodiscard]] std::uint64_t blocks_offset(std::size_t arrays) const {
    return offset + (arrays * record_bytes);
  }
  [[nodiscard]] std::uint64_t data_offset(std::size_t arrays) const {
    return blocks_offset(arrays) + (blocks * record_bytes);
  }
  [[nodiscard]] std::uint64_t end(std::size_t arrays) const {
    return data_offset(arrays) + data_bytes;
  }
};

struct ExtentRecord {
  std::uint64_t first_row = 0;
  std::uint64_t rows = 0;
  std::uint64_t first_block = 0;
  std::uint64_t data_bytes = 0;
};

struct BlockRecord {
  std::uint64_t offset = 0;
  std::uint64_t data_bytes = 0;
  std::uint64_t checksum = 0;
  std::uint64_t packed_checksum = 0;
};

using RecordWords = std::array<std::uint64_t, 4>;
using RecordBytes = std::array<std::byte, record_bytes>;

/// The seed is the file id plus the record's offset.
RecordBytes seal_record(const RecordWords& words, std::uint64_t seed);
template <class Record>
void append_record(Appender& out, const Record& record, std::uint64_t file_id) {
  out.append(seal_record(std::bit_cast<RecordWords>(record), file_id + out.position()));
}
/// Empty if the record is damaged.
std::optional<RecordWords> unseal_record(std::span<const std::byte> bytes, std::uint64_t seed);

}  // namespace belay::detail
