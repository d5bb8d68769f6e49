#include "base/option_value.hpp"

#include <vector>

#include "base/fail.hpp"
#include "base/option_table.hpp"
#include "base/quantity.hpp"
#include "base/typed_path.hpp"

namespace belay::detail {
namespace {

bool starts_with_quote(std::string_view text) {
  return text.starts_with('"') || text.starts_with('\'');
}

// Parts join as in a shell: "$HOME"/'a$b'. Fortran's 'it''s' and 'a', would change their meaning
// that way, and are refused.
std::vector<QuotedPart> split_at_quotes(std::string_view typed) {
  if (!starts_with_quote(typed)) return {{typed}};
  std::vector<QuotedPart> parts;
  std::string_view rest = typed;
  while (starts_with_quote(rest) || rest.starts_with('/')) {
    if (rest.starts_with('/')) {
      parts.push_back({rest.substr(0, rest.find_first_of(" \t'\""))});
      rest.remove_prefix(parts.back().text.size());
      continue;
    }
    const std::size_t end = rest.find(rest.front(), 1);
    if (end == std::string::npos || (!parts.empty() && parts.back().quote == rest.front())) break;
    parts.push_back({rest.substr(1, end - 1), rest.front()});
    rest.remove_prefix(end + 1);
  }
  rest = trimmed(rest);
  if (!rest.empty() && rest.find_first_of("#;!") != 0) {
    fail(ErrorCode::invalid_argument, "the quotes in {} do not enclose the value", typed);
  }
  return parts;
}

// A space must set the comment off.
std::string_view without_comment(std::string_view typed) {
  for (std::size_t at = 1; (at = typed.find_first_of("#;", at)) != std::string::npos; ++at) {
    const std::string_view before = trimmed(typed.substr(0, at));
    if (before.size() < at) return before;
  }
  return typed;
}

template <class Work>
std::string naming_key(std::string_view key, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", key, error.cause());
  }
}

}  // namespace

std::string value_from_file(std::string_view key, std::string_view typed) {
  const OptionKind kind = kind_of_option(key);
  typed = trimmed(typed);
  return naming_key(key, [&] {
    if (!starts_with_quote(typed)) {
      typed = without_comment(typed);
      if (kind == OptionKind::parsed) return std::string(trimmed(typed.substr(0, typed.find('!'))));
      if (kind == OptionKind::text) require_no_exclamation_comment(typed);
    }
    const std::vector<QuotedPart> parts = split_at_quotes(typed);
    std::string literal;
    for (const QuotedPart& part : parts) literal += part.text;
    return kind == OptionKind::path ? expand_path(parts, literal) : literal;
  });
}

std::string value_from_variable(std::string_view key, std::string_view typed) {
  if (kind_of_option(key) != OptionKind::path) return std::string(typed);
  return naming_key(key, [&] { return expand_path(split_at_quotes(typed), typed); });
}

std::string value_for_file(std::string_view value) {
  if (!may_expand(value) && value.find('"') == std::string::npos) {
    const bool is_plain = value.find_first_of("#;!'") == std::string::npos &&
                          trimmed(value) == value && curly_quote_around(value).empty();
    return is_plain ? std::string(value) : fmt::format("\"{}\"", value);
  }
  std::string typed;
  while (!value.empty()) {
    const bool is_apostrophe = value.starts_with('\'');
    const std::string_view part =
        value.substr(0, is_apostrophe ? value.find_first_not_of('\'') : value.find('\''));
    typed += fmt::format("{0}{1}{0}", is_apostrophe ? '"' : '\'', part);
    value.remove_prefix(part.size());
  }
  return typed;
}

}  // namespace belay::detail
