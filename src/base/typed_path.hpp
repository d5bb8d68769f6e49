#pragma once

#include <span>
#include <string>
#include <string_view>

namespace belay::detail {

/// A part of a value, without the quotes that it stood in.
struct QuotedPart {
  std::string_view text;
  char quote = '\0';
};

/// The path that a person means by these parts. Outside single quotes, a leading ~ or ~user, $NAME
/// and ${NAME} are replaced, once. Throws for other shell syntax and for signs of a slip.
///
/// `literal` is the name with nothing replaced. If that exists, it may hold a run's checkpoints, so
/// the call throws rather than lead elsewhere.
std::string expand_path(std::span<const QuotedPart> parts, std::string_view literal);

/// Throws if a ! in unquoted text may begin a comment, as it does in Fortran.
void require_no_exclamation_comment(std::string_view text);
/// The one at either end, if any. One in between is likely an apostrophe.
std::string_view curly_quote_around(std::string_view text);
/// Whether expand_path could take the text for anything but itself, even in double quotes.
bool may_expand(std::string_view text);

}  // namespace belay::detail
