#include <cstring>
#include <nlohmann/json.hpp>

#include "genericio/gio_sample.hpp"
#include "support/launch.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

using nlohmann::json;
using Words = std::vector<std::string>;
constexpr const char* odd_name = "état/\"H\" 1:2";

class Tool : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(launch({TOOL_SAMPLE, backups}, {.ranks = 2}).exit_code, 0); }

  static Outcome run(Words words) {
    words.insert(words.begin(), BELAY_TOOL);
    return launch(words);
  }
  static json ask(Words words, int exit_code = 0) {
    words.emplace_back("--json");
    const Outcome outcome = run(words);
    EXPECT_EQ(outcome.exit_code, exit_code) << outcome.err;
    return json::parse(outcome.out);
  }
  static void expect_says(const Words& words, int exit_code, const std::string& text) {
    const Outcome outcome = run(words);
    EXPECT_EQ(outcome.exit_code, exit_code) << outcome.err;
    EXPECT_NE((outcome.out + outcome.err).find(text), std::string::npos)
        << outcome.out << outcome.err;
  }

  TempDir folder;
  std::string backups = folder / "my runs: é";
  std::string first = backups + "/step-00000001.belay";
  std::string second = backups + "/step-00000002.belay";
};

TEST_F(Tool, ListsNewestFirstWithStates) {
  const json listed = ask({"list", backups})["checkpoints"];
  ASSERT_EQ(listed.size(), 2U);
  EXPECT_EQ(listed[0]["path"], second);
  EXPECT_EQ(listed[0]["step"], 2);
  EXPECT_EQ(listed[0]["ranks"], 2);
  EXPECT_EQ(listed[0]["size"], std::filesystem::file_size(second));
  EXPECT_EQ(listed[0]["state"], "complete");
  std::filesystem::resize_file(second, 1000);
  expect_says({"list", backups}, 1, "damaged");
  expect_says({"list", folder.path()}, 0, "no checkpoints");
}

TEST_F(Tool, ShowsTypesRangesAndDigests) {
  const json arrays = ask({"show", backups})["arrays"];
  ASSERT_EQ(arrays.size(), 5U);
  EXPECT_EQ(arrays[1]["md5"], "900150983cd24fb0d6963f7d28e17f72") << "of abc";
  EXPECT_EQ(arrays[2]["max"], UINT64_MAX);
  EXPECT_EQ(arrays[2]["distribution"], "rank-local");
  EXPECT_EQ(arrays[3]["fields"]["i"], json({{"min", 0.0}, {"max", 0.0}, {"nans", 1}}));
  EXPECT_EQ(arrays[4]["name"], odd_name);
  EXPECT_EQ(arrays[4]["shape"], json::array({40'000}));
  EXPECT_EQ(arrays[4]["attributes"]["unit"], "m");
  EXPECT_EQ(arrays[4]["attributes"]["span"], json::array({"-inf", 1.0}));
  expect_says({"show", first}, 0, "0.25 to 39999.25");
}

TEST_F(Tool, DiffAndShowDoNotDependOnWhoHeldWhat) {
  const std::string two = folder / "two/step-00000001.belay";
  const std::string three = folder / "three.h5";
  ASSERT_EQ(launch({TOOL_GRID_SAMPLE, folder / "two"}, {.ranks = 2}).exit_code, 0);
  ASSERT_EQ(launch({TOOL_GRID_SAMPLE, folder / "three"}, {.ranks = 3}).exit_code, 0);
  ASSERT_EQ(run({"convert", folder / "three/step-00000001.belay", three}).exit_code, 0);
  EXPECT_EQ(ask({"diff", two, three})["same"], true);
  const auto digests = [](const json& shown) {
    std::map<std::string, std::string> by_name;
    for (const json& array : shown["arrays"]) by_name[array["name"]] = array["md5"];
    return by_name;
  };
  EXPECT_EQ(digests(ask({"show", two})), digests(ask({"show", three})));
  expect_says({"diff", three, folder / "two"}, 1, "first at cell (1, 5) E: 35");
  expect_says({"diff", three, folder / "two"}, 1, "first at [patch 4][3]: 35");
  expect_says({"show", three, "--boxes"}, 0, "u: box at (0, 4) of 4 x 2");
  expect_says({"show", two, "--patches"}, 0, "p: patch 5 of 8");
}

TEST_F(Tool, VerifyNamesTheArrayRankAndOffset) {
  EXPECT_EQ(ask({"verify", backups})["ok"], true);
  std::string bytes = read_file(first);
  const double value = 30'000.25;
  bytes.at(bytes.find(std::string(reinterpret_cast<const char*>(&value), sizeof value))) ^= 1;
  write_file(first, bytes);
  const json damage = ask({"verify", backups}, 1)["files"][1]["damage"];
  ASSERT_EQ(damage.size(), 1U);
  EXPECT_EQ(damage[0]["array"], odd_name);
  EXPECT_EQ(damage[0]["rank"], 1);
  EXPECT_EQ(damage[0]["offset"], (8 * 20'000) + 65'536);
  expect_says({"show", first}, 1, odd_name);
  expect_says({"convert", first, folder / "out.h5"}, 1, odd_name);
  EXPECT_FALSE(std::filesystem::exists(folder / "out.h5"));
}

TEST_F(Tool, DiffGivesTheFirstAndTheLargest) {
  expect_says({"diff", first, first}, 0, "the same");
  const json arrays = ask({"diff", first, second}, 1)["arrays"];
  ASSERT_EQ(arrays.size(), 3U);
  EXPECT_EQ(arrays[0]["only_in"], "B");
  EXPECT_EQ(arrays[1]["first"]["b"], "nan");
  EXPECT_EQ(arrays[1]["first"]["field"], "i");
  EXPECT_EQ(arrays[1]["b"], "{r: float32, i: float32} [2]");
  EXPECT_EQ(arrays[2]["count"], 2);
  EXPECT_EQ(arrays[2]["first"]["index"], 7);
  EXPECT_EQ(arrays[2]["largest"]["index"], 20'003);
  EXPECT_EQ(arrays[2]["largest"]["difference"], 5);
}

TEST_F(Tool, ConvertsThereAndBackWithThePartition) {
  const std::string hdf5 = backups + "/as hdf5.h5";
  const std::string back = folder / "back.belay";
  EXPECT_LT(ask({"convert", second, hdf5, "--compress", "zstd", "--md5"})["size"],
            std::filesystem::file_size(second) / 2);
  expect_says({"convert", hdf5, back, "--subfiles", "2"}, 0, "wrote");
  for (const std::string& copy : {hdf5, back}) {
    expect_says({"diff", second, copy}, 0, "the same");
    expect_says({"verify", copy}, 0, "ok");
    EXPECT_EQ(ask({"show", copy})["ranks"], 2);
  }
  expect_says({"convert", first, back}, 2, "--force");
  expect_says({"convert", first, back, "--force"}, 0, "wrote");
  expect_says({"diff", first, back}, 0, "the same");
}

TEST_F(Tool, EveryCommandTakesGenericIo) {
  const std::string particles = folder / "particles";
  const std::string hdf5 = folder / "particles.h5";
  const std::string back = folder / "back.gio";
  GioSample{.blocks = GioBlocks::blosc, .partitions = 2}.write(particles);
  EXPECT_EQ(ask({"list", particles})["checkpoints"][0]["format"], "genericio");
  const json shown = ask({"show", particles});
  EXPECT_EQ(shown["compression"], "blosc");
  EXPECT_EQ(shown["arrays"][2]["min"], 1000 - (3 * 199));
  expect_says({"convert", particles, hdf5, "--md5"}, 0, "wrote");
  expect_says({"convert", hdf5, back}, 0, "wrote");
  expect_says({"diff", particles, back}, 0, "the same");
  EXPECT_EQ(ask({"verify", back})["ok"], true);
  write_file(back, read_file(back) + "more");
  expect_says({"verify", back}, 1, "4 bytes added");
  expect_says({"convert", hdf5, back, "--compress", "lz4"}, 2, "do not work for .gio");
  expect_says({"convert", first, back, "--force"}, 1, "needs one layout");
}

TEST_F(Tool, VerifyTellsAnUnsupportedFilterFromDamage) {
  const std::string particles = folder / "particles";
  GioSample{.blocks = GioBlocks::blosc}.write(particles);
  std::string bytes = read_file(particles);
  std::uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, &bytes[8], sizeof header_bytes);
  bytes.replace(bytes.find("BLOSC"), 3, "SZ\0", 3);
  seal_gio(bytes, 0, header_bytes);
  write_file(particles, bytes);
  expect_says({"verify", particles}, 1, "unsupported: array 'f32'");
  EXPECT_TRUE(ask({"verify", particles}, 1)["files"][0]["damage"].empty());
}

TEST_F(Tool, FailsIfItsOutputCannotBeWritten) {
  const Outcome outcome =
      launch({"/bin/sh", "-c", R"("$0" show "$1" --json >/dev/full)", BELAY_TOOL, first});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_NE(outcome.err.find("No space left"), std::string::npos) << outcome.err;
}

TEST_F(Tool, BadInputNamesTheCause) {
  write_file(folder / "foreign.belay", std::string(500, 'x'));
  expect_says({}, 2, "name a command");
  expect_says({"frobnicate"}, 2, "frobnicate");
  expect_says({"diff", first}, 2, "B is required");
  expect_says({"convert", first, folder / "out.txt"}, 2, ".belay or .h5");
  expect_says({"convert", first, folder / "out.h5", "--compress", "gzip"}, 2, "none lz4 zstd");
  expect_says({"convert", first, folder / "absent/out.h5"}, 1, "does not exist");
  expect_says({"verify", folder.path()}, 1, "no checkpoint");
  for (const char* command : {"list", "show", "verify"}) {
    expect_says({command, folder / "absent"}, 1, "absent");
    expect_says({command, folder / "foreign.belay"}, 1, "foreign.belay");
  }
  EXPECT_TRUE(ask({"show", folder / "absent"}, 1).contains("error"));
}

}  // namespace
}  // namespace belay::test
