#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <fstream>

#include "io/state_file.hpp"

namespace clamr {
namespace {

constexpr std::int32_t known_version = 101;
constexpr std::uint64_t time_offset = 76;
constexpr std::uint64_t tag_offset = 100;
constexpr std::uint64_t count_offset = 108;
constexpr std::uint64_t mesh_offset = 768;
constexpr std::uint64_t name_bytes = 30;
constexpr std::uint64_t fixed_bytes = 1192;
constexpr std::uint64_t row_bytes = 36;
constexpr std::array<char, 8> tag{"storage"};

class CrxFile final : public StateFile {
 public:
  explicit CrxFile(const std::filesystem::path& path) : file_(path, std::ios::binary) {
    const std::uint64_t bytes = std::filesystem::file_size(path);
    if (bytes < count_offset + 4 || get<std::int32_t>(0) != known_version ||
        get_text<tag.size()>(tag_offset) != tag || get<std::int32_t>(16) != 2) {
      throw belay::Error(belay::ErrorCode::unknown_format,
                         "not a CLAMR state: neither HDF5 nor a backup of CLAMR's serial build");
    }
    header = {.nx = get<std::int32_t>(4),
              .ny = get<std::int32_t>(8),
              .levels = get<std::int32_t>(12),
              .step = get<std::int32_t>(36),
              .rows = get<std::int32_t>(count_offset),
              .time = get<double>(time_offset)};
    if (header.rows <= 0) throw damaged(fmt::format("it claims {} cells", header.rows));
    const std::uint64_t expected = fixed_bytes + row_bytes * header.rows;
    if (bytes != expected) {
      throw damaged(fmt::format("{}: {} cells take {} bytes, but the file has {}",
                                bytes < expected ? "truncated" : "too long", header.rows, expected,
                                bytes));
    }
    for (int field = 0; field < 3; ++field) {
      const std::array<char, 2> name{"HUV"[field], '\0'};
      if (get_text<2>(field_offset(field) - name_bytes) != name) {
        throw damaged(fmt::format("the array {} is not where it belongs", name[0]));
      }
    }
  }

  void read(std::uint64_t first, std::size_t count, Cells cells, Fields water) override {
    const std::array mesh{cells.i, cells.j, cells.level};
    const std::array fields{water.h, water.u, water.v};
    for (int at = 0; at < 3; ++at) {
      read_numbers(mesh_offset + 4 * (at * header.rows + first), mesh[at], count);
      read_numbers(field_offset(at) + 8 * first, fields[at], count);
    }
  }

 private:
  [[nodiscard]] std::uint64_t field_offset(int field) const {
    return mesh_offset + 12 * header.rows + field * (name_bytes + 8 * header.rows) + name_bytes;
  }

  template <class T>
  void read_numbers(std::uint64_t offset, T* numbers, std::size_t count) {
    char* bytes = reinterpret_cast<char*>(numbers);
    file_.seekg(static_cast<std::streamoff>(offset));
    if (!file_.read(bytes, static_cast<std::streamsize>(count * sizeof(T)))) {
      throw belay::Error(belay::ErrorCode::io_failed, fmt::format("cannot read byte {}", offset));
    }
    if constexpr (std::endian::native == std::endian::big) {
      for (std::size_t at = 0; at < count; ++at, bytes += sizeof(T)) {
        std::reverse(bytes, bytes + sizeof(T));
      }
    }
  }
  template <class T>
  T get(std::uint64_t offset) {
    T value{};
    read_numbers(offset, &value, 1);
    return value;
  }
  template <std::size_t Length>
  std::array<char, Length> get_text(std::uint64_t offset) {
    std::array<char, Length> text{};
    read_numbers(offset, text.data(), Length);
    return text;
  }

  std::ifstream file_;
};

}  // namespace

std::unique_ptr<StateFile> open_crx(const std::filesystem::path& path) {
  return std::make_unique<CrxFile>(path);
}

}  // namespace clamr
