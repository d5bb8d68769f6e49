#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The records of HACC's GenericIO files; see docs/genericio.md.

namespace belay::detail::gio {

inline constexpr std::string_view little_magic = "HACC01L";
inline constexpr std::string_view big_magic = "HACC01B";
inline constexpr std::string_view partition_column = "$partition";
inline constexpr std::uint64_t word_bytes = 8;
inline constexpr std::uint64_t crc_bytes = 8;
inline constexpr std::uint64_t name_bytes = 256;

// Of today's records. Older files have shorter ones.
inline constexpr std::uint64_t global_bytes = 168;
inline constexpr std::uint64_t column_bytes = 280;
inline constexpr std::uint64_t rank_bytes = 48;

namespace flag {
inline constexpr std::uint64_t is_float = 1;
inline constexpr std::uint64_t is_signed = 2;
inline constexpr std::uint64_t x = 4;  ///< Then come y and z.
inline constexpr std::uint64_t ghost = 32;
}  // namespace flag

struct Column {
  std::string name;
  std::uint64_t flags = 0;
  std::uint64_t row_bytes = 0;
  std::uint64_t element_bytes = 0;

  bool operator==(const Column&) const = default;
};

using Triple = std::array<std::uint64_t, 3>;

struct Rank {
  Triple coords{};
  std::uint64_t rows = 0;
  std::uint64_t start = 0;
  std::uint64_t global_rank = 0;
};

/// What a file says about its data.
struct Tables {
  Triple dims{};
  std::array<double, 3> origin{};
  std::array<double, 3> scale{};
  std::vector<Column> columns;
  std::vector<Rank> ranks;
};

/// CRC-64/XZ, of the bytes that gave `before` and then of these.
std::uint64_t crc64(std::span<const std::byte> bytes, std::uint64_t before = 0);

/// The number at the start of `bytes`.
template <class T = std::uint64_t>
T number_in(std::span<const std::byte> bytes, std::endian order) {
  std::array<std::byte, sizeof(T)> number{};
  std::memcpy(number.data(), bytes.data(), sizeof(T));
  if (order != std::endian::native) std::ranges::reverse(number);
  return std::bit_cast<T>(number);
}

/// Text that fills a field of fixed size, or ends in a NUL.
inline std::string text_in(std::span<const std::byte> field) {
  const std::string_view text(reinterpret_cast<const char*>(field.data()), field.size());
  return std::string(text.substr(0, text.find('\0')));
}

}  // namespace belay::detail::gio
