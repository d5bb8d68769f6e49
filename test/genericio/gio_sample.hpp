#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// A GenericIO writer that shares no code with belay's.

namespace belay::test {

struct GioColumn {
  std::string name;
  std::uint64_t flags = 0;
  std::uint64_t element_bytes = 4;
  std::uint64_t elements = 1;
};

/// The columns f32, f64, i32, i64 and u16.
std::vector<GioColumn> usual_columns();

/// Rows of a column, in this machine's byte order. Its name chooses the formula.
std::string gio_values(const GioColumn& column, std::uint64_t first_row, std::uint64_t rows);

enum class GioBlocks { none, plain, blosc, blosc_copied };

struct GioSample {
  std::vector<std::uint64_t> rows{70, 0, 129, 1};
  std::vector<GioColumn> columns = usual_columns();
  bool is_big_endian = false;
  GioBlocks blocks = GioBlocks::none;
  int partitions = 0;  ///< Rank r goes to the file number r % partitions.
  std::uint64_t global_bytes = 168;
  std::uint64_t column_bytes = 280;
  std::uint64_t rank_bytes = 48;
  bool has_reversed_coords = false;

  void write(const std::filesystem::path& path) const;
};

/// Makes the CRC after these bytes of a file right again.
void seal_gio(std::string& file, std::size_t start, std::size_t bytes);

}  // namespace belay::test
