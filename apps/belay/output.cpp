#include "output.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "commands.hpp"
#include "fields.hpp"

namespace belay::tool {
namespace {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    result += code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return result;
}

// In characters, not bytes.
std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char letter) { return (letter & 0xc0) != 0x80; });
}

void spell_non_finite(Json& value) {
  if (value.is_structured()) {
    for (Json& item : value) spell_non_finite(item);
  } else if (value.is_number_float()) {
    const auto real = value.get<double>();
    if (std::isnan(real)) value = "nan";
    if (std::isinf(real)) value = real > 0 ? "inf" : "-inf";
  }
}

}  // namespace

void print_json(Json value) {
  spell_non_finite(value);
  fmt::print("{}\n", value.dump(2, ' ', false, Json::error_handler_t::replace));
}

Json json_of(const Number& number) {
  return std::visit([](auto value) { return Json(value); }, number);
}

Json json_of(const Attributes& attributes) {
  Json object = Json::object();
  for (const auto& [name, attribute] : attributes) {
    object[name] = std::visit([](const auto& value) { return Json(value); }, attribute);
  }
  return object;
}

void print_error(const std::exception& error, bool json) {
  fmt::print(stderr, "belay: {}\n", escaped(error.what()));
  if (json) print_json({{"error", error.what()}});
}

void print_line(std::string_view line, std::FILE* stream) {
  fmt::print(stream, "{}\n", escaped(line));
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at)
      widths[at] = std::max(widths[at], width_of(row[at]));
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t at = 0; at < row.size(); ++at) {
      line += row[at] + std::string(widths[at] + 2 - width_of(row[at]), ' ');
    }
    print_line(line.erase(line.find_last_not_of(' ') + 1));
  }
}

std::string text_of(Json value) {
  spell_non_finite(value);
  if (value.is_null()) return "-";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string size_text(std::uint64_t bytes) {
  const int power = bytes < 1024 ? 0 : std::ilogb(static_cast<double>(bytes)) / 10;
  if (power == 0) return fmt::format("{} B", bytes);
  return fmt::format("{:.1f} {}iB", std::ldexp(static_cast<double>(bytes), -10 * power),
                     "KMGTPE"[power - 1]);
}

std::string_view name_of(FileFormat format) {
  if (format == FileFormat::genericio) return "genericio";
  return format == FileFormat::hdf5 ? "hdf5" : "mpiio";
}

std::string counted(std::int64_t count, std::string_view one, std::string_view several) {
  return fmt::format("{} {}", count, count == 1 ? one : several);
}

std::string_view name_of(Compression compression) {
  if (compression == Compression::none) return "none";
  return compression == Compression::lz4 ? "lz4" : "zstd";
}

std::string_view distribution_of(const StoredArray& array) {
  if (array.field) return "field";
  if (array.options.flags.has(partitioned)) return "partitioned";
  if (array.options.flags.has(keyed)) return "keyed";
  return array.options.flags.has(replicated) ? "replicated" : "rank-local";
}

std::vector<std::uint64_t> shape_of(const StoredArray& array) {
  if (array.field)
    return {array.field->domain.extents().begin(), array.field->domain.extents().end()};
  std::vector<std::uint64_t> shape = array.options.row_shape;
  shape.insert(shape.begin(), array.rows);
  return shape;
}

std::string kind_of(const StoredArray& array) {
  if (array.field) return kind_of_field(array);
  std::string shape;
  for (const std::uint64_t extent : shape_of(array))
    shape += fmt::format("{}{}", shape.empty() ? "" : " x ", extent);
  return fmt::format("{} [{}]", array.is_stream ? "stream" : to_string(array.type), shape);
}

ProgressLine::~ProgressLine() {
  if (is_on_screen_) std::fputs("\r\033[K", stderr);
}

void ProgressLine::update(std::uint64_t done, std::uint64_t total) {
  const auto now = Clock::now();
  if (now < next_ || done == 0 || total == 0) return;
  is_on_screen_ = isatty(STDERR_FILENO) != 0;
  next_ = now + std::chrono::milliseconds(is_on_screen_ ? 200 : 5000);
  const double share = static_cast<double>(done) / static_cast<double>(total);
  const double left = std::chrono::duration<double>(now - start_).count() * (1 - share) / share;
  fmt::print(stderr, "{}{}: {:.0f}%, {:.0f} s left{}", is_on_screen_ ? "\r" : "", escaped(task_),
             100 * share, left, is_on_screen_ ? "\033[K" : "\n");
}

}  // namespace belay::tool
