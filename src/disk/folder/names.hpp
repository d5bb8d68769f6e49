#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "belay/options.hpp"

// The names in a checkpoint folder; see docs/formats.md.

namespace belay::detail {

inline constexpr std::string_view superseded_name = "superseded";
inline constexpr std::string_view lock_name = ".belay-lock";

struct CheckpointName {
  std::int64_t step = 0;
  FileFormat format = FileFormat::mpiio;
  bool failed = false;
  std::uint64_t copy = 0;  ///< Tells apart failed or superseded files of one step.

  [[nodiscard]] std::string text() const;
};

/// Only what text() gives.
std::optional<CheckpointName> parse_name(std::string_view name);
/// The checkpoint that an unfinished file of this name was to become.
std::optional<CheckpointName> parse_partial_name(std::string_view name);

/// Where `target` is written until it is complete. The name has no colon.
std::filesystem::path partial_path(const std::filesystem::path& target, std::uint64_t file_id);
/// An unfinished file and its folder of subfiles differ only in their extension.
std::filesystem::path subfile_folder_of(std::filesystem::path partial);
std::filesystem::path partial_of(std::filesystem::path subfile_folder);
/// Whether this is a plain name that subfile_folder_of could have made.
bool is_subfile_folder(std::string_view name);
/// Whether the folder was made for a file of this name, and not for one that it is a copy of.
bool owns_subfiles(const std::filesystem::path& file, std::string_view subfile_folder);
std::string subfile_name(std::uint64_t subfile);
bool is_subfile_name(std::string_view name);

std::filesystem::path restoring_mark(const std::filesystem::path& file);
/// "." for a bare name.
std::filesystem::path folder_of(const std::filesystem::path& file);

bool is_hexadecimal(std::string_view text, std::size_t digits);

}  // namespace belay::detail
