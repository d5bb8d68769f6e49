#include <random>

#include "fuzz/target.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

class Fuzz : public testing::Test {
 protected:
  std::vector<std::string> seeds_of(const char* name) {
    target = fuzz_target(name);
    return target.seeds(folder.path());
  }
  std::string refusal_of(const std::string& input) const {
    const auto error = try_input(target, input, folder / "input");
    return error ? error->what() : "";
  }

  TempDir folder{"/dev/shm"};
  FuzzTarget target{};
};

class FuzzEach : public Fuzz, public testing::WithParamInterface<const char*> {};

TEST_P(FuzzEach, ChangedSeedsGetPastTheChecksumsAndAreReadOrRefused) {
  std::vector<std::string> seeds = seeds_of(GetParam());
  if (target.name == "node") seeds.resize(1);  // The others are parts of a larger job.
  std::mt19937 random(1);
  int accepted = 0;
  int refused = 0;
  for (const std::string& seed : seeds) {
    EXPECT_EQ(refusal_of(seed), "");
    for (std::size_t count = 0; count < 200 / seeds.size(); ++count) {
      std::string input = seed;
      input[random() % input.size()] ^= static_cast<char>(1 << random() % 8);
      ++(refusal_of(input).empty() ? accepted : refused);
    }
  }
  EXPECT_GT(accepted, 40);
  EXPECT_GT(refused, 10);
}

// What libFuzzer has found.

TEST_F(Fuzz, AnImageThatClaimsTheSourcesOfParityIsRefused) {
  std::string input = seeds_of("node").at(0);
  input.replace(126, 130, 130, '\0');
  FileBytes{input}.set(126, 3, 4);
  EXPECT_NE(refusal_of(input).find("makes no sense"), std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(Parsers, FuzzEach, testing::Values("belay", "crx", "genericio", "node"));

}  // namespace
}  // namespace belay::test
