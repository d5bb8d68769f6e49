#include "genericio/gio_sample.hpp"

#include <blosc.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>

#include "support/support.hpp"

namespace belay::test {
namespace {

using Source = std::function<std::string(const GioColumn&, std::size_t rank)>;

std::uint64_t crc_xz(std::string_view bytes) {
  static const auto table = [] {
    std::vector<std::uint64_t> entries(256);
    std::iota(entries.begin(), entries.end(), 0);
    for (std::uint64_t& entry : entries) {
      for (int bit = 0; bit < 8; ++bit) entry = (entry >> 1) ^ ((entry & 1) * 0xC96C5795D7870F42);
    }
    return entries;
  }();
  const std::uint64_t* entries = table.data();
  std::uint64_t crc = UINT64_MAX;
  for (const unsigned char byte : bytes) crc = entries[(crc ^ byte) & 0xff] ^ (crc >> 8);
  return ~crc;
}

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string words(bool is_big_endian, std::initializer_list<std::uint64_t> values) {
  std::string bytes;
  for (const std::uint64_t value : values) {
    for (int at = 0; at < 8; ++at) {
      bytes += static_cast<char>(value >> 8 * (is_big_endian ? 7 - at : at));
    }
  }
  return bytes;
}

std::string sized(std::string bytes, std::size_t size) {
  bytes.resize(size);
  return bytes;
}

std::string sealed(const std::string& bytes) { return bytes + words(false, {~crc_xz(bytes)}); }

std::string compressed(const GioSample& sample, const GioColumn& column, const std::string& plain) {
  std::string frame(plain.size() + BLOSC_MAX_OVERHEAD, '\0');
  frame.resize(blosc_compress_ctx(sample.blocks == GioBlocks::blosc ? 9 : 0, BLOSC_SHUFFLE,
                                  column.element_bytes * column.elements, plain.size(),
                                  plain.data(), frame.data(), frame.size(), "blosclz", 0, 1));
  return words(sample.is_big_endian, {crc_xz(plain)}) + frame;
}

std::string file_of(const GioSample& sample, const std::vector<std::size_t>& ranks,
                    const Source& source) {
  const bool big = sample.is_big_endian;
  const std::uint64_t columns = sample.columns.size();
  const std::uint64_t block_bytes = sample.blocks == GioBlocks::none ? 0 : 48;
  const std::uint64_t ranks_start = sample.global_bytes + (columns * sample.column_bytes);
  const std::uint64_t blocks_start = ranks_start + (ranks.size() * sample.rank_bytes);
  const std::uint64_t header_bytes = blocks_start + (ranks.size() * columns * block_bytes);
  std::string tables;
  for (const auto& [name, flags, bytes, elements] : sample.columns) {
    tables +=
        sized(sized(name, 256) + words(big, {flags, bytes * elements, bytes}), sample.column_bytes);
  }
  std::string blocks;
  std::string data;
  std::uint64_t rows = 0;
  for (const std::size_t rank : ranks) {
    rows += sample.rows[rank];
    const std::uint64_t x = sample.has_reversed_coords ? sample.rows.size() - 1 - rank : rank;
    tables += sized(words(big, {x, 0, 0, sample.rows[rank], header_bytes + 8 + data.size(), rank}),
                    sample.rank_bytes);
    for (const GioColumn& column : sample.columns) {
      std::string block = source(column, rank);
      if (big != (std::endian::native == std::endian::big)) {
        for (std::size_t at = 0; at < block.size(); at += column.element_bytes) {
          std::reverse(&block[at], &block[at] + column.element_bytes);
        }
      }
      const bool is_packed = sample.blocks > GioBlocks::plain && block.size() > 16;
      if (is_packed) block = compressed(sample, column, block);
      blocks += sized(sized(is_packed ? "BLOSC" : "", 32) +
                          words(big, {header_bytes + 8 + data.size(), block.size()}),
                      block_bytes);
      data += sealed(block);
    }
  }
  const auto side = std::bit_cast<std::uint64_t>(256.0);
  const std::string global =
      sized(big ? "HACC01B" : "HACC01L", 8) + words(big, {header_bytes,
                                                          rows,
                                                          sample.rows.size(),
                                                          1,
                                                          1,
                                                          columns,
                                                          sample.column_bytes,
                                                          sample.global_bytes,
                                                          ranks.size(),
                                                          sample.rank_bytes,
                                                          ranks_start,
                                                          sample.global_bytes,
                                                          0,
                                                          0,
                                                          0,
                                                          side,
                                                          side,
                                                          side,
                                                          block_bytes,
                                                          block_bytes == 0 ? 0 : blocks_start});
  return sealed(sized(global, sample.global_bytes) + tables + blocks) + data;
}

}  // namespace

std::vector<GioColumn> usual_columns() {
  return {{"f32", 3, 4}, {"f64", 3, 8}, {"i32", 2, 4}, {"i64", 2, 8}, {"u16", 0, 2}};
}

std::string gio_values(const GioColumn& column, std::uint64_t first_row, std::uint64_t rows) {
  std::string bytes;
  for (std::uint64_t row = first_row; row < first_row + rows; ++row) {
    const auto g = static_cast<double>(row);
    if (column.name == "f32") {
      bytes += raw(static_cast<float>(0.5 * g));
    } else if (column.name == "f64") {
      bytes += raw((0.25 * g) - 100);
    } else if (column.name == "i32") {
      bytes += raw(static_cast<std::int32_t>(1000 - (3 * g)));
    } else if (column.name == "i64") {
      bytes += raw((row << 33) + row);
    } else if (column.name == "u16") {
      bytes += raw(static_cast<std::uint16_t>(37 * row));
    } else if (column.name == "vec4") {
      for (const double part : {0.0, 0.25, 0.5, 0.75}) bytes += raw(static_cast<float>(g + part));
    } else {
      bytes += sized(raw(row + column.flags), column.element_bytes * column.elements);
    }
  }
  return bytes;
}

void GioSample::write(const std::filesystem::path& path) const {
  std::vector<std::uint64_t> first_rows(rows.size());
  std::exclusive_scan(rows.begin(), rows.end(), first_rows.begin(), std::uint64_t{0});
  std::vector<std::vector<std::size_t>> members(std::max(partitions, 1));
  for (std::size_t at = 0; at < rows.size(); ++at) members[at % members.size()].push_back(at);
  for (std::size_t at = 0; at < members.size(); ++at) {
    write_file(path.string() + (partitions == 0 ? "" : "#" + std::to_string(at)),
               file_of(*this, members[at], [&](const GioColumn& column, std::size_t writer) {
                 return gio_values(column, first_rows[writer], rows[writer]);
               }));
  }
  if (partitions == 0) return;
  GioSample map = *this;
  map.rows = {rows.size()};
  map.columns = {{"$rank", 2}, {"$partition", 2}};
  write_file(path, file_of(map, {0}, [&](const GioColumn& column, std::size_t) {
               std::string bytes;
               for (int at = 0; at < static_cast<int>(rows.size()); ++at) {
                 bytes += raw(column.name == "$rank" ? at : at % partitions);
               }
               return bytes;
             }));
}

void seal_gio(std::string& file, std::size_t start, std::size_t bytes) {
  file.replace(start + bytes, 8, words(false, {~crc_xz(file.substr(start, bytes))}));
}

}  // namespace belay::test
