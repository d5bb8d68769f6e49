#include <sstream>

#include "support/launch.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

const std::filesystem::path& source_dir() {
  static const std::filesystem::path path = BELAY_SOURCE_DIR;
  return path;
}

std::string tutorial() { return read_file(source_dir() / "docs/tutorial.md"); }

std::string without_indents(const std::string& text) {
  std::istringstream lines(text);
  std::string result;
  for (std::string line; std::getline(lines >> std::ws, line);) result += line + '\n';
  return result;
}

TEST(Tutorial, ShowsOnlyCodeThatIsCompiled) {
  const std::string examples =
      without_indents(read_file(source_dir() / "examples/tutorial_1_rollback.cpp") +
                      read_file(source_dir() / "examples/tutorial_2_restart.cpp") +
                      read_file(source_dir() / "examples/heat3d.f90"));
  const std::string text = tutorial();
  int blocks = 0;
  for (const std::string opening : {"```cpp\n", "```fortran\n"}) {
    for (auto at = text.find(opening); at != std::string::npos;
         at = text.find(opening, at), ++blocks) {
      at += opening.size();
      const std::string block = text.substr(at, text.find("```", at) - at);
      EXPECT_NE(examples.find(without_indents(block)), std::string::npos) << block;
    }
  }
  EXPECT_GE(blocks, 4);
}

void expect_as_shown(const Outcome& run, std::string_view words) {
  EXPECT_EQ(run.exit_code, 0) << run.err;
  EXPECT_NE(run.out.find(words), std::string::npos) << run.out;
  EXPECT_NE(tutorial().find(run.out), std::string::npos) << run.out;
}

TEST(Tutorial, FirstProgramRecovers) {
  expect_as_shown(launch({BELAY_TUTORIAL_1}, {.ranks = 2}), "dt = 0.4\ndone");
}

TEST(Tutorial, SecondProgramGoesOnWithMoreRanks) {
  const TempDir folder;
  expect_as_shown(launch({BELAY_TUTORIAL_2}, {.ranks = 2, .directory = folder.path()}),
                  "0 to 100: mean distance 24975");
  expect_as_shown(launch({BELAY_TUTORIAL_2}, {.ranks = 3, .directory = folder.path()}),
                  "100 to 200: mean distance 49950");
}

}  // namespace
}  // namespace belay::test
