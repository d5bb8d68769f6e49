#include "belay/configure.hpp"

#include <ini.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>

#include "base/fail.hpp"
#include "base/option_table.hpp"
#include "base/option_value.hpp"
#include "base/quantity.hpp"

namespace belay {
namespace {

using detail::fail;
using detail::lowercase;
using detail::trimmed;

constexpr std::size_t largest_file = std::size_t{1} << 20;

std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(largest_file + 1, '\0');
  if (file) file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    fail(ErrorCode::io_failed, {.path = path}, "cannot read the options: {}", std::strerror(errno));
  }
  text.resize(file.gcount());
  if (text.size() > largest_file) {
    fail(ErrorCode::limit_exceeded, {.path = path}, "a file of options has at most 1 MiB");
  }
  if (text.find('\0') != std::string::npos) {
    fail(ErrorCode::invalid_argument, {.path = path},
         "this is not UTF-8 text; if it is UTF-16, save it as UTF-8");
  }
  return text;
}

std::string normal_key(std::string_view text) {
  std::string key = lowercase(trimmed(text));
  std::ranges::replace_if(key, [](char letter) { return letter == '-' || letter == ' '; }, '_');
  return key;
}

// inih finds sections and keys. It cuts lines at 200 bytes and joins indented ones, so it is given
// each line unindented and without its value.
class IniReader {
 public:
  IniReader(std::string_view text, Options& options) : rest_(text), options_(&options) {}

  void read(const std::filesystem::path& path) {
    const int bad_line = ini_parse_stream(next_line, this, take_key, this);
    if (bad_line == 0) return;
    fail(ErrorCode::invalid_argument, {.path = path}, "line {}: {}", bad_line,
         bad_line == problem_line_ ? problem_ : "expected [section] or key = value");
  }

 private:
  static char* next_line(char* line, int room, void* self) {
    IniReader& reader = *static_cast<IniReader*>(self);
    std::string_view& rest = reader.rest_;
    if (rest.empty()) return nullptr;
    const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    std::string_view text = trimmed(rest.substr(0, end));
    rest.remove_prefix(std::min(rest.size(), end + (rest.substr(end).starts_with("\r\n") ? 2 : 1)));
    if (++reader.line_ == 1 && text.starts_with("\ufeff")) text = trimmed(text.substr(3));
    if (text.starts_with('!')) text = {};  // A comment, as in Fortran.

    const std::size_t separator = text.find_first_of("=:");
    if (separator != std::string::npos && !text.starts_with('[')) {
      reader.value_ = text.substr(separator + 1);
      text = text.substr(0, separator + 1);
    }
    line[text.copy(line, room - 1)] = '\0';
    return line;
  }

  static int take_key(void* self, const char* section, const char* name, const char* /*value*/) {
    IniReader& reader = *static_cast<IniReader*>(self);
    const auto error = detail::attempt([&] { reader.set(normal_key(section), normal_key(name)); });
    if (error && reader.problem_line_ == 0) {
      reader.problem_ = error->cause();
      reader.problem_line_ = reader.line_;
    }
    return error ? 0 : 1;
  }

  void set(const std::string& section, const std::string& name) {
    const std::string key = section.empty() ? name : fmt::format("{}.{}", section, name);
    detail::assign_option(*options_, key, detail::value_from_file(key, value_));
    if (const auto [first, is_new] = lines_.emplace(key, line_); !is_new) {
      fail(ErrorCode::invalid_argument, "{} was already set on line {}", key, first->second);
    }
  }

  std::string_view rest_;
  Options* options_;
  int line_ = 0;
  std::string_view value_;
  std::map<std::string, int> lines_;
  int problem_line_ = 0;
  std::string problem_;
};

void read_variables(Options& options) {
  constexpr std::string_view prefix = "BELAY_";
  const auto known = detail::list_options({});
  for (char** item = environ; *item != nullptr; ++item) {
    const std::string_view variable(*item);
    const std::size_t equals = variable.find('=');
    if (!variable.starts_with(prefix) || equals == std::string::npos) continue;
    const std::string_view name = variable.substr(0, equals);
    const std::string_view value = trimmed(variable.substr(equals + 1));
    std::string key = lowercase(name.substr(prefix.size()));
    const std::size_t dot = key.find('_');
    if (dot == std::string::npos || value.empty()) continue;
    key[dot] = '.';
    // Other BELAY_ variables are none of our business, unless they look like a slip.
    const std::string section = key.substr(0, dot + 1);
    const auto is_its_section = [&](const auto& option) { return option.key.starts_with(section); };
    if (section != "hints." && std::ranges::none_of(known, is_its_section) &&
        detail::near_key(key).empty()) {
      continue;
    }
    const auto error = detail::attempt(
        [&] { detail::assign_option(options, key, detail::value_from_variable(key, value)); });
    if (error) fail(error->code(), "{}: {}", name, error->cause());
  }
}

}  // namespace

void detail::read_overrides(Options& options, const std::filesystem::path& file) {
  const char* named = std::getenv("BELAY_CONFIG");
  const std::filesystem::path path = file.empty() && named != nullptr ? named : file;
  if (!path.empty()) IniReader(read_text(path), options).read(path);
  read_variables(options);
}

void set_option(Options& options, std::string_view key, std::string_view value) {
  detail::assign_option(options, normal_key(key), trimmed(value));
}

std::string to_string(const Options& options) {
  std::string text;
  std::string section;
  for (const auto& [key, value] : detail::list_options(options)) {
    const std::size_t dot = key.find('.');
    if (std::exchange(section, key.substr(0, dot)) != section) {
      text += fmt::format("{}[{}]\n", text.empty() ? "" : "\n", section);
    }
    text += fmt::format("{} = {}\n", key.substr(dot + 1), detail::value_for_file(value));
  }
  return text;
}

}  // namespace belay
