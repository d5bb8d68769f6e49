#pragma once

#include <string>
#include <string_view>

// Between a value as it is typed, with quotes, comments and variables, and the literal text that
// assign_option takes.

namespace belay::detail {

/// `typed` is all that follows the = of a line.
std::string value_from_file(std::string_view key, std::string_view typed);
/// A variable has no comments, and only a path has quotes.
std::string value_from_variable(std::string_view key, std::string_view typed);
/// What value_from_file reads back as `value`.
std::string value_for_file(std::string_view value);

}  // namespace belay::detail
