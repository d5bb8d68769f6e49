#pragma once

#include <string>
#include <string_view>

#include "mesh/team.hpp"

namespace clamr {

/// Prints on rank 0 only, and at once. It never throws: a closed pipe on one rank must not leave
/// the others waiting.
class Console {
 public:
  explicit Console(const Team& team) : speaks_(team.is_root()) {}

  /// To standard output, as it is.
  void print(std::string_view text) const;
  /// One line to standard error, after the program's name.
  void warn(std::string_view message) const;

 private:
  bool speaks_;
};

/// For example "3.2 ms", "41 s" or "2 h 05 min".
std::string duration_text(double seconds);

}  // namespace clamr
