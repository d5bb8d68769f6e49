#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// config.fti as text. All of this is local.

namespace belay::fti {

struct Setting {
  std::string key;         ///< "section:name", in lower case.
  std::string_view value;  ///< Within the text, without quotes or a comment.
  int line = 0;
};

std::string read_config_text(const std::filesystem::path& file);
std::vector<Setting> settings_in(std::string_view text);

/// Replaces the file by one that differs only in these two values.
void write_restart_keys(const std::filesystem::path& file, int failure, const std::string& exec_id);

/// Gives `target` what `fill` writes to the path that it is given, durably and all at once.
void replace_file(const std::filesystem::path& target,
                  const std::function<void(const std::filesystem::path&)>& fill);

}  // namespace belay::fti
