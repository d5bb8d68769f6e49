#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace belay::test {

struct Outcome {
  int exit_code = 0;  ///< 128 plus the signal, if one ended it. 124 after the time-out.
  std::string out;
  std::string err;
  double seconds = 0;
};

struct Launch {
  int ranks = 0;  ///< 0 runs the program without mpiexec.
  std::filesystem::path directory{};
  std::vector<std::string> environment{};  ///< NAME=value
  int timeout_seconds = 120;
};

/// Runs a program to its end, with no shell in between.
Outcome launch(const std::vector<std::string>& command, const Launch& how = {});

/// For commands that a test puts together itself. The second is to be preloaded into the ranks.
const char* mpiexec();
const char* polite_polling();

/// How often `part` stands in a program's output.
int occurrences(const std::string& text, std::string_view part);

}  // namespace belay::test
