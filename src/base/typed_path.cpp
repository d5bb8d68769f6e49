#include "base/typed_path.hpp"

#include <pwd.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/fail.hpp"
#include "base/quantity.hpp"

namespace belay::detail {
namespace {

constexpr std::string_view name_letters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";

[[noreturn]] void refuse_path(std::string_view problem) {
  fail(ErrorCode::invalid_argument, "{}; to take the path as it is, put it in single quotes",
       problem);
}

std::string value_of_variable(std::string_view name) {
  const char* value = std::getenv(std::string(name).c_str());
  if (value == nullptr || trimmed(value).empty()) {
    refuse_path(fmt::format("the variable {} is {}", name, value == nullptr ? "not set" : "empty"));
  }
  if (*value == '~') {
    refuse_path(fmt::format("the variable {} is '{}', whose ~ no shell has replaced", name, value));
  }
  return value;
}

std::string home_of(const std::string& user) {
  if (user.empty()) return value_of_variable("HOME");
  std::vector<char> room(std::size_t{1} << 16);
  passwd entry{};
  passwd* found = nullptr;
  getpwnam_r(user.c_str(), &entry, room.data(), room.size(), &found);
  if (found == nullptr || *found->pw_dir == '\0') {
    refuse_path(fmt::format("no user '{}' has a home folder; your own is ~/", user));
  }
  return found->pw_dir;
}

// Takes what follows a $ off the front of `rest`.
std::string take_variable(std::string_view& rest) {
  if (rest.empty() || rest.starts_with('/')) return "$";  // As in a Windows share's name.
  const bool has_braces = rest.starts_with('{');
  if (has_braces) rest.remove_prefix(1);
  const std::string_view name = rest.substr(0, rest.find_first_not_of(name_letters));
  rest.remove_prefix(name.size());
  if (name.empty() || (name.front() >= '0' && name.front() <= '9') ||
      (has_braces && !rest.starts_with('}'))) {
    refuse_path("a $ must begin $NAME or ${NAME}");
  }
  if (has_braces) rest.remove_prefix(1);
  return value_of_variable(name);
}

std::string with_variables(std::string_view rest) {
  if (rest.find("$(") != std::string::npos || rest.find('`') != std::string::npos) {
    refuse_path("belay runs no commands, so pass the result in a variable");
  }
  if (rest.find("\\$") != std::string::npos || rest.starts_with("\\~")) {
    refuse_path("a backslash escapes nothing here");
  }
  std::string result;
  for (std::size_t dollar = 0; (dollar = rest.find('$')) != std::string::npos;) {
    result += rest.substr(0, dollar);
    rest.remove_prefix(dollar + 1);
    result += take_variable(rest);
  }
  return result += rest;
}

void require_no_stray_quotes(std::string_view text) {
  if (const std::string_view curly = curly_quote_around(text); !curly.empty()) {
    refuse_path(fmt::format("{} is a curly quote, so type \" instead", curly));
  }
  if (text.find('"') != std::string::npos || text.ends_with('\'') ||
      text.find("/'") != std::string::npos) {
    refuse_path("quotes must begin at the start of the path");
  }
}

std::string expand_parts(std::span<const QuotedPart> parts) {
  std::string path;
  for (const QuotedPart& part : parts) {
    std::string_view text = part.text;
    if (part.quote == '\'') {
      path += text;
      continue;
    }
    if (part.quote == '\0') {
      require_no_exclamation_comment(text);
      require_no_stray_quotes(text);
    }
    if (&part == parts.data() && text.starts_with('~')) {
      const std::string_view tilde = text.substr(0, text.find('/'));
      path = home_of(with_variables(tilde.substr(1)));
      text.remove_prefix(tilde.size());
    }
    path += with_variables(text);
  }
  return path;
}

}  // namespace

void require_no_exclamation_comment(std::string_view text) {
  for (std::size_t at = 0; (at = text.find('!', at)) != std::string::npos; ++at) {
    const std::string_view before = text.substr(0, at);
    const std::string_view after = text.substr(at + 1);
    if (at != 0 && trimmed(before) == before && trimmed(after) == after) continue;
    fail(ErrorCode::invalid_argument,
         "'{}' may be a comment; begin a comment with #, or put the value in single quotes",
         text.substr(at));
  }
}

std::string expand_path(std::span<const QuotedPart> parts, std::string_view literal) {
  std::string path;
  const auto error = attempt([&] { path = expand_parts(parts); });
  if (!error && path == literal) return path;
  std::error_code ignored;
  if (std::filesystem::exists(std::filesystem::symlink_status(literal, ignored)) &&
      (error || !std::filesystem::equivalent(literal, path, ignored))) {
    fail(ErrorCode::invalid_argument,
         "'{}' exists under that very name and may hold an earlier run's files; put the path in "
         "single quotes to go on using it, or move it to {}",
         std::filesystem::absolute(literal, ignored).string(),
         error ? fmt::format("the path that you mean ({})", error->cause()) : "'" + path + "'");
  }
  if (error) throw Error(*error);
  return path;
}

std::string_view curly_quote_around(std::string_view text) {
  for (const std::string_view curly : {"“", "”", "„", "‘", "’", "‚", "«", "»"}) {
    if (text.starts_with(curly) || text.ends_with(curly)) return curly;
  }
  return {};
}

bool may_expand(std::string_view text) {
  return text.starts_with('~') || text.starts_with("\\~") ||
         text.find_first_of("$`") != std::string::npos;
}

}  // namespace belay::detail
