#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "belay/options.hpp"

// Every option by its key, such as "disk.keep": the one list behind files, variables and checks.

namespace belay::detail {

struct OptionText {
  std::string key;
  std::string value;
};

/// MPI hints come last, as "hints.NAME".
std::vector<OptionText> list_options(const Options& options);

enum class OptionKind { parsed, text, path };
/// An unknown key counts as parsed.
OptionKind kind_of_option(std::string_view key);

/// `key` is in lower case, and `value` is literal. Throws for a bad value, and for an unknown key
/// with the nearest known.
void assign_option(Options& options, std::string_view key, std::string_view value);

/// The known key within a few keystrokes of this one, or the empty string.
std::string near_key(std::string_view key);

/// Applies the file, or else the one that BELAY_CONFIG names, and then the BELAY_* variables.
void read_overrides(Options& options, const std::filesystem::path& file);

/// Local. Throws for the first option that is out of range or contradicts another.
void validate_options(const Options& options);
}  // namespace belay::detail
