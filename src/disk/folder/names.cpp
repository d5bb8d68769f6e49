#include "disk/folder/names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/text.hpp"

namespace belay::detail {
namespace {

constexpr std::size_t id_digits = 16;

// NAME from NAME.ID.SUFFIX, or nothing.
std::string_view without_id(std::string_view name, std::string_view suffix) {
  if (!name.ends_with(suffix) || name.size() < suffix.size() + id_digits + 2) return {};
  const std::size_t dot = name.size() - suffix.size() - id_digits - 1;
  if (name[dot] != '.' || !is_hexadecimal(name.substr(dot + 1, id_digits), id_digits)) return {};
  return name.substr(0, dot);
}

// Short enough for a suffix, and plain enough for MPI and for the catalog.
std::string plain_stem(const std::filesystem::path& file) {
  constexpr std::size_t most_bytes = 150;
  std::string stem = file.filename().string().substr(0, most_bytes);
  std::ranges::replace_if(stem, [](char c) { return c == ':' || c < ' ' || c > '~'; }, '_');
  return stem;
}

}  // namespace

std::string CheckpointName::text() const {
  return fmt::format("{}step-{:08}{}.{}", failed ? "failed-" : "", step,
                     copy == 0 ? "" : fmt::format(".{}", copy),
                     format == FileFormat::hdf5 ? "h5" : "belay");
}

std::optional<CheckpointName> parse_name(std::string_view name) {
  CheckpointName parsed{.format = name.ends_with(".h5") ? FileFormat::hdf5 : FileFormat::mpiio,
                        .failed = name.starts_with("failed-")};
  const std::string_view prefix = parsed.failed ? "failed-step-" : "step-";
  if (!name.starts_with(prefix)) return std::nullopt;
  const char* end = name.data() + name.size();
  const char* next = std::from_chars(name.data() + prefix.size(), end, parsed.step).ptr;
  if (next != end) std::from_chars(next + 1, end, parsed.copy);
  if (parsed.text() != name) return std::nullopt;
  return parsed;
}

std::optional<CheckpointName> parse_partial_name(std::string_view name) {
  return parse_name(without_id(name, ".partial"));
}

std::filesystem::path partial_path(const std::filesystem::path& target, std::uint64_t file_id) {
  return target.parent_path() / fmt::format("{}.{:016x}.partial", plain_stem(target), file_id);
}

std::filesystem::path subfile_folder_of(std::filesystem::path partial) {
  return partial.replace_extension(".parts");
}

std::filesystem::path partial_of(std::filesystem::path subfile_folder) {
  return subfile_folder.replace_extension(".partial");
}

bool is_subfile_folder(std::string_view name) {
  return !without_id(name, ".parts").empty() && name.find('/') == std::string_view::npos &&
         printable(name) == name;
}

bool owns_subfiles(const std::filesystem::path& file, std::string_view subfile_folder) {
  return without_id(subfile_folder, ".parts") == plain_stem(file);
}

std::string subfile_name(std::uint64_t subfile) { return fmt::format("data-{}", subfile); }

bool is_subfile_name(std::string_view name) {
  return name.starts_with("data-") &&
         name.find_first_not_of("0123456789", 5) == std::string_view::npos;
}

std::filesystem::path restoring_mark(const std::filesystem::path& file) {
  return file.string() + ".restoring";
}

std::filesystem::path folder_of(const std::filesystem::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

bool is_hexadecimal(std::string_view text, std::size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace belay::detail
