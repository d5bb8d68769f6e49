#include <png.h>

#include <nlohmann/json.hpp>
#include <set>

#include "apps/clamr_support.hpp"
#include "support/launch.hpp"

namespace clamr::test {
namespace {

using nlohmann::json;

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
  EXPECT_TRUE(settings.options.empty());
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
           {"-R a --initial-state b", "excludes"},

           {"--device tpu", "'tpu'"},
           {"-c -1", "-c must"},
           {"--wall-time 0", "--wall-time must"},
           {"--format netcdf", "'netcdf'"},
           {"--compress gzip", "'gzip'"},
           {"--redundancy 3", "K+M"},
           {"--ranks-per-node 0", "--ranks-per-node must"},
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
  expect_one_error(2, "-R state --report ./state", "overwrite");
  expect_one_error(2, "--config state", "state: line 1");
  write_file(folder / "clash.ini", "[disk]\nsubfiles = 2\n");
  expect_one_error(2, "-n 4 --config clash.ini -c 1 --format hdf5", "subfiles");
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
  expect_one_error(1, endless + "-c 1000000000 --dir file", "file");
}

TEST_F(Program, KilledJobIsResumed) {
  const std::string flags = "-n 12 -t 9 -i 1 --report r.json ";
  const Outcome killed = launch_on(2, flags + "-c 2 --resume --inject kill@5:1");
  EXPECT_NE(killed.exit_code, 0);
  EXPECT_NE(killed.exit_code, 124);
  EXPECT_EQ(occurrences(killed.out, "step      5"), 0);
  EXPECT_FALSE(std::filesystem::exists(folder / "r.json"));

  expect_one_error(2, "-n 13 --resume", "-n 13 contradicts");
  const Outcome resumed = launch_on(3, flags + "-C 1 -c 2 --resume");
  ASSERT_EQ(resumed.exit_code, 0) << resumed.err;
  // Steps 6, 8 and 9, and step 4 again, since its cells have been dealt out anew.
  for (const char* once : {"restarted at step 4", " to memory", "4 to disk", "1 from disk"}) {
    EXPECT_EQ(occurrences(resumed.out, once), 1) << once << " in " << resumed.out;
  }
  const json ending = report();
  EXPECT_EQ(ending.at("restarted_from"), (json{{"step", 4}, {"level", "disk"}}));
  EXPECT_TRUE(std::filesystem::exists(folder / "checkpoint_output/step-00000009.belay"));
  ASSERT_EQ(launch_on(0, flags).exit_code, 0);
  EXPECT_EQ(ending.at("digest"), report().at("digest"));
}

TEST_F(Program, StopsInTimeAndResumesToTheSameDigest) {
  // Once the first checkpoint is there, the signals are being caught.
  const auto signalled = [&](const std::string& name, const std::string& flags) {
    const std::string script = "\"$@\" & until [ -e " + name + "/step-00000000.belay ]; " +
                               "do sleep 0.02; done; kill -" + name + " $!; wait $!";
    std::vector<std::string> command = words_of(CLAMR_MINI " -c 1000000 " + flags);
    command.insert(command.begin(), {"sh", "-c", script, "sh"});
    return launch(command, {.ranks = 2, .directory = folder.path()});
  };
  const std::string problem = "-n 24 -i 0 --report r.json ";
  write_file(folder / "stop", "");
  for (const std::string how : {"TERM", "USR1", "wall", "file"}) {
    const std::string flags = problem + "-t 1000000000 --dir " + how;
    const Outcome outcome = how == "wall"   ? launch_on(2, flags + " --wall-time 0.6")
                            : how == "file" ? launch_on(2, flags + " --stop-file stop")
                                            : signalled(how, flags);
    ASSERT_EQ(outcome.exit_code, 75) << how << outcome.err;
    EXPECT_EQ(occurrences(outcome.out, "stopped for the"), 1);
    const json stopped = report();
    EXPECT_EQ(stopped.at("stop_reason"), how == "wall"   ? "wall time"
                                         : how == "file" ? "stop file"
                                                         : "signal");
    const std::string rest = problem + "-t " + std::to_string(stopped.at("step").get<int>() + 9);
    ASSERT_EQ(launch_on(0, rest + " --resume --dir " + how).exit_code, 0);
    const json resumed = report();
    EXPECT_EQ(resumed.at("restarted_from").at("step"), stopped.at("step"));
    EXPECT_TRUE(resumed.at("stop_reason").is_null());
    ASSERT_EQ(launch_on(0, rest).exit_code, 0);
    EXPECT_EQ(resumed.at("digest"), report().at("digest"));
  }
}

#ifdef MPICH  // Open MPI's mpiexec ends the job in its own way.
TEST_F(Program, ASignalToMpiexecKeepsTheExitCode) {
  const std::string script =
      "\"$@\" & until [ -e d/step-00000000.belay ]; do sleep 0.02; done; kill $!; wait $!";
  std::vector<std::string> command =
      words_of(CLAMR_MINI " -n 8 -t 999999999 -i 0 -c 999999 --dir d");
  command.insert(command.begin(), {"sh", "-c", script, "sh", BELAY_MPIEXEC, "-n", "1"});
  EXPECT_EQ(launch(command, {.directory = folder.path()}).exit_code, 75);
}
#endif

TEST_F(Program, AStopAtTheLastStepCompletesTheRunAndOneThatCannotSaveFails) {
  write_file(folder / "stop", "");
  EXPECT_EQ(launch_on(2, "-n 8 -t 1 --stop-file stop --node-every 1 --node-dir n").exit_code, 0);
  EXPECT_EQ(occurrences(launch_on(2, "-n 8 -t 1 --resume --node-dir n").out, "from disk: "), 1);
  std::filesystem::create_directories(folder / "full/step-00000001.belay.restoring/x");
  expect_one_error(1, "-n 8 --wall-time 1e-3 --dir full", "step 1 was not saved");
}

TEST_F(Program, PassesTheReplayCheckAndShowsItsCosts) {
  const std::string flags = "-n 20 -l 2 -t 60 --report r.json ";
  ASSERT_EQ(launch_on(0, flags).exit_code, 0);
  const json clean = report();
  const Outcome outcome = launch_on(
      3, flags + "--replay-check -C auto -c 30 --inject nan@40:1 --trace t.json --statistics");
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_EQ(report().at("digest"), clean.at("digest"));
  EXPECT_EQ(occurrences(outcome.out, "per rank, of 3"), 1);
  EXPECT_EQ(report().at("statistics").at("disk").at("saves").at("mean"), 3);
  const std::string trace = json::parse(read_file(folder / "t.json")).dump();
  EXPECT_EQ(occurrences(trace, "\"fall\""), 3);
  EXPECT_GT(occurrences(trace, "replay check"), 3 * 60);
}

TEST_F(Program, FlagsWinOverVariablesAndThoseOverTheFile) {
  write_file(folder / "a.ini", "[disk]\nevery = 7\nkeep = 5\nformat = hdf5\ncompression = lz4\n");
  const auto options_for = [&](const std::string& flags) {
    return launch(words_of(CLAMR_MINI " --print-options --config a.ini " + flags),
                  {.directory = folder.path(),
                   .environment = {"BELAY_DISK_KEEP=6", "BELAY_DISK_COMPRESSION=zstd"}})
        .out;
  };
  const std::string text = options_for("--compress none --redundancy 3+1 --dir b");
  const std::string run_name = "run_name = " + (canonical(folder.path()) / "b").string() + "\n";
  for (const char* line :
       {"[memory]\nevery = never\ndepth = 2\n", "every = 7", "keep = 6", "= hdf5",
        "compression = none", "= 3+1", "directory = b\n", run_name.c_str()}) {
    EXPECT_EQ(occurrences(text, line), 1) << line << " in " << text;
  }
  EXPECT_EQ(occurrences(options_for("-c 0 --dir ./x/../b/"), run_name), 1);
  EXPECT_EQ(occurrences(options_for("-c 0"), "directory = checkpoint_output\n"), 1);
  EXPECT_EQ(occurrences(options_for("-c 0 --resume --dir b"), "directory = b\n"), 1);
  EXPECT_EQ(occurrences(options_for("--node-dir n"), "directory = n\n"), 1);
  EXPECT_EQ(occurrences(options_for("--wall-time 1-00:00:01"), "wall_time = 86401 s\n"), 1);
  EXPECT_FALSE(std::filesystem::exists(folder / "b"));
}

// A commit removes the file's mark, so a full folder of that name makes that one save fail.
TEST_F(Program, OnlyTheFirstAndTheLastSaveMustSucceed) {
  const auto block = [&](const std::string& dir, int step) {
    const std::string name = "step-0000000" + std::to_string(step) + ".belay.restoring";
    std::filesystem::create_directories(folder / dir / name / "x");
    return "-n 8 -t 5 -c 2 --report r.json --dir " + dir;
  };
  expect_one_error(1, block("first", 0), "step 0 was not saved");
  expect_one_error(0, block("middle", 2), "the run goes on");
  EXPECT_TRUE(std::filesystem::exists(folder / "middle/step-00000005.belay"));
  expect_one_error(1, block("last", 5), "step 5 was not saved");
  EXPECT_EQ(report().at("step"), 5);
}

TEST_F(Program, WithoutAGpuAskingForOneIsAnError) {
  const Outcome outcome =
      launch(words_of(CLAMR_MINI " --device cuda -c 1 --report r.json"),
             {.ranks = 3, .directory = folder.path(), .environment = {"CUDA_VISIBLE_DEVICES=-1"}});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_EQ(occurrences(outcome.err, "\n"), 1) << outcome.err;
  EXPECT_EQ(occurrences(report().at("error"), "--device cuda needs a GPU"), 1);
  EXPECT_FALSE(std::filesystem::exists(folder / "checkpoint_output"));
}

class ProgramOnGpu : public Program {
 protected:
  void SetUp() override {
    if (belay::device_count() == 0) GTEST_SKIP() << "no GPU here";
  }
  json finish(int rank_count, const std::string& flags) {
    const Outcome outcome = launch_on(rank_count, "-n 64 -l 2 --report r.json " + flags);
    EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
    return report();
  }
};

TEST_F(ProgramOnGpu, RecoversAndEndsWithTheDigestOfTheCpu) {
  const json clean = finish(0, "-t 150");
  for (const int rank_count : {1, 3}) {
    const json recovered = finish(rank_count,
                                  "-t 150 --device cuda -C 5 --inject nan@33 "
                                  "--inject bitflip@71 --inject snapshot@112 --inject mass@113");
    EXPECT_EQ(recovered.at("digest"), clean.at("digest"));
    EXPECT_EQ(recovered.at("rollbacks").size(), 3);
    EXPECT_EQ(recovered.at("rollbacks").at(0).at("level"), "device");
  }
}

TEST_F(ProgramOnGpu, RestartsFromTheCpuAndOnIt) {
  const json clean = finish(0, "-t 90");
  finish(1, "-t 30 -c 20");
  EXPECT_EQ(finish(2, "-t 60 -c 20 --resume --device cuda -g 30").at("restarted_from").at("step"),
            30);
  const json end = finish(3, "-t 90 --resume");
  EXPECT_EQ(end.at("restarted_from").at("step"), 60);
  EXPECT_EQ(end.at("digest"), clean.at("digest"));
}

}  // namespace
}  // namespace clamr::test
