#include <png.h>

#include <nlohmann/json.hpp>
#include <set>

#include "apps/clamr_support.hpp"
#include "support/launch.hpp"

namespace clamr::test {
namespace {

using nlohmann::json;

int occurrences(const std::string& text, std::string_view part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

class Program : public testing::Test {
 protected:
  Outcome launch_on(int rank_count, const std::string& flags) {
    return launch(words_of(CLAMR_MINI " " + flags),
                  {.ranks = rank_count, .directory = folder.path()});
  }
  Outcome expect_one_error(int exit_code, const std::string& flags, std::string_view words) {
    Outcome outcome = launch_on(2, flags);
    EXPECT_EQ(outcome.exit_code, exit_code) << flags;
    EXPECT_EQ(occurrences(outcome.err, "\n"), 1) << outcome.err;
    EXPECT_EQ(occurrences(outcome.err, words), 1) << outcome.err;
    return outcome;
  }
  json report() { return json::parse(read_file(folder / "r.json")); }

  TempDir folder;
};

TEST(Flags, HaveTheirDefaults) {
  const Settings settings = settings_of("");
  EXPECT_EQ(settings.last_step, 3000);
  EXPECT_EQ(settings.snapshot_every, 0);
  EXPECT_EQ(settings.snapshot_depth, 2);
  EXPECT_EQ(settings.mass_percent, 1e-7);
  EXPECT_EQ(settings_of("--end-time 2").last_step, std::nullopt);
  EXPECT_EQ(settings_of("-n 8 -n 010").n, 10);
}

TEST(Flags, BadOnesAreNamed) {
  for (const auto& [flags, words] : std::vector<std::pair<std::string, std::string>>{
           {"--frobnicate", "--frobnicate"},
           {"stray", "stray"},
           {"-n", "-n"},
           {"-n 0", "-n must"},
           {"-n many", "'many'"},
           {"-n 12x", "'12x'"},
           {"-n 99999999999999999999", "-n must"},
           {"-l 15", "-l must"},
           {"-t -1", "-t must"},
           {"-C 1.5", "-C must"},
           {"-b 0", "-b must"},
           {"--cfl nan", "--cfl must"},
           {"--cfl 0", "--cfl must"},
           {"--end-time inf", "--end-time must"},
           {"-u -1", "-u must"},
           {"--problem {}", "'{}'"},
           {"--problem dam --initial-state a", "--problem"},
           {"--inject nan", "KIND@STEP"},
           {"--inject flood@3", "'flood'"},
           {"--inject nan@", "step of --inject"},
           {"--inject nan@3:", "rank of --inject"},
           {"--inject nan@3:2", "from 0 to 1"}}) {
    try {
      settings_of(flags, 2);
      ADD_FAILURE() << "accepted " << flags;
    } catch (const UsageError& error) {
      EXPECT_GE(occurrences(error.what(), words), 1) << error.what();
    }
  }
}

TEST_F(Program, PrintsHelpAndVersionOnce) {
  const Outcome help = launch_on(2, "--help");
  EXPECT_EQ(help.exit_code, 0);
  EXPECT_EQ(occurrences(help.out, "KIND@STEP"), 1);
  EXPECT_TRUE(launch_on(0, "--version").out.starts_with("clamr_mini 0."));
}

TEST_F(Program, RecoversAndTellsOfIt) {
  const std::string flags = "-n 20 -l 2 -t 50 -i 25 --report r.json ";
  ASSERT_EQ(launch_on(0, flags).exit_code, 0);
  const json clean = report();
  EXPECT_EQ(clean.at("rollbacks"), json::array());

  const Outcome outcome = launch_on(3, flags + "-C 10 --inject nan@34:2 --memory-report");
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(occurrences(outcome.out, " left\n"), 2);
  for (const char* once : {"fell: ", "back to step 30", "ns per cell and step", "hash/slots"}) {
    EXPECT_EQ(occurrences(outcome.out, once), 1) << once << " in " << outcome.out;
  }
  const json recovered = report();
  for (const char* key : {"step", "time", "cells", "mass", "digest"}) {
    EXPECT_EQ(recovered.at(key), clean.at(key));
  }
  EXPECT_EQ(recovered.at("step"), 50);
  EXPECT_TRUE(recovered.at("restarted_from").is_null());
  const json& rollback = recovered.at("rollbacks").at(0);
  EXPECT_EQ(rollback.at("from"), 34);
  EXPECT_EQ(rollback.at("to"), 30);
  EXPECT_EQ(rollback.at("level"), "memory");
  EXPECT_EQ(occurrences(rollback.at("reason"), "state/H"), 1);
}

TEST_F(Program, DrawsTheSameFramesOnAnyNumberOfRanks) {
  const std::string flags = "-n 16 -l 2 -t 25 -g 20 ";
  ASSERT_EQ(launch_on(0, flags).exit_code, 0);
  ASSERT_EQ(launch_on(3, flags + "--frames-dir a/b").exit_code, 0);
  for (const char* name : {"frame-00000000.png", "frame-00000020.png", "frame-00000025.png"}) {
    EXPECT_TRUE(read_file(folder / "graphics_output" / name) == read_file(folder / "a/b" / name));
  }
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  ASSERT_TRUE(png_image_begin_read_from_file(&image, (folder / "a/b/frame-00000025.png").c_str()));
  EXPECT_EQ(image.width, 1024);
  image.format = PNG_FORMAT_GRAY;
  std::vector<std::uint8_t> pixels(PNG_IMAGE_SIZE(image));
  ASSERT_TRUE(png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr));
  EXPECT_GT(std::set(pixels.begin(), pixels.end()).size(), 20);
}

TEST_F(Program, BadUsageExitsWithTwo) {
  expect_one_error(2, "--frobnicate", "--frobnicate");
  expect_one_error(2, "-n 65536 -l 14", "too large");
  write_file(folder / "state", "precious");
  expect_one_error(2, "--initial-state state --report ./state", "overwrite");
  EXPECT_EQ(read_file(folder / "state"), "precious");
}

TEST_F(Program, FallWithNothingToGoBackToExitsWithOneAndAReport) {
  expect_one_error(1, "-n 8 --inject nan@3:1 --report r.json", "state/H");
  EXPECT_EQ(report().at("step"), 3);
  EXPECT_TRUE(report().at("mass").is_null());
  EXPECT_TRUE(report().at("error").is_string());
}

TEST_F(Program, BadStateFileGetsOneLineAndAValidReport) {
  const std::string name = "a\"\\\xff{}.h5";
  write_file(folder / name, std::string("\x89HDF\r\n\x1a\n") + std::string(200, '\1'));
  expect_one_error(1, "--report r.json --initial-state " + name, "HDF5 cannot open it");
  EXPECT_TRUE(report().at("digest").is_null());
  EXPECT_EQ(occurrences(report().at("error"), "HDF5 cannot open it"), 1);
}

TEST_F(Program, UnwritableOutputIsFoundBeforeTheRun) {
  write_file(folder / "file", "");
  const std::string endless = "-n 8 -t 1000000000000 ";
  expect_one_error(1, endless + "--report missing/r.json", "cannot write the report");
  expect_one_error(1, endless + "-g 1000000000 --frames-dir file", "cannot write the frame");
}

TEST_F(Program, KillEndsTheJob) {
  const Outcome outcome = launch_on(2, "-n 8 -i 1 -C 1 --inject kill@5:1 --report r.json");
  EXPECT_NE(outcome.exit_code, 0);
  EXPECT_NE(outcome.exit_code, 124);
  EXPECT_EQ(occurrences(outcome.out, "step      5"), 0);
  EXPECT_FALSE(std::filesystem::exists(folder / "r.json"));
}

}  // namespace
}  // namespace clamr::test
