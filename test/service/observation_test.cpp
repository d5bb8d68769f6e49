#include <csignal>
#include <map>
#include <nlohmann/json.hpp>

#include "service/simulated_job.hpp"
#include "support/protected_state.hpp"

namespace belay::test {
namespace {

using nlohmann::json;

TEST(JobStatistics, SpreadOverRanks) {
  const TempDir folder;
  SimulatedJob job({.memory = {.every = 4}, .disk = {.every = 100, .directory = folder.path()}});
  job.state.allocate<double>("cells", 100 * rank());
  job.step_seconds = 3;
  job.save_seconds = 1 + rank();
  job.service.start();
  job.service.wait();
  job.take_steps(6);
  ASSERT_TRUE(job.step(false));

  const JobStatistics all = job.service.job_statistics();
  const auto expect = [](const Spread& spread, double least, double per_rank) {
    EXPECT_DOUBLE_EQ(spread.min, least);
    EXPECT_DOUBLE_EQ(spread.mean, least + (per_rank * (ranks() - 1) / 2));
    EXPECT_DOUBLE_EQ(spread.max, least + (per_rank * (ranks() - 1)));
  };
  const JobLevelStatistics& memory = all[Level::memory];
  expect(memory.saves, 2, 0);
  expect(memory.saved_bytes, 16, 1600);
  expect(memory.save_seconds, 2, 2);
  expect(memory.background_seconds, 0, 0);
  expect(memory.restores, 1, 0);
  expect(memory.steps_lost, 3, 0);
  expect(memory.lost_seconds, 9, 0);
  expect(all[Level::disk].saves, 1, 0);
  expect(all[Level::disk].steps_lost, 0, 0);
  EXPECT_GT(all[Level::disk].background_seconds.min, 0);

  const std::string table = to_string(all);
  for (const char* words :
       {"mean", "\nmemory\n", "\ndisk\n", "work lost", "9.00 s", "background"}) {
    EXPECT_NE(table.find(words), std::string::npos) << words << " in " << table;
  }
  EXPECT_EQ(table.find("node"), std::string::npos);
  EXPECT_TRUE(job.said_once("step 7 failed"));
  job.service.close();
}

TEST(JobStatistics, ChargeEachSecondToOneLevel) {
  const TempDir folder;
  SimulatedJob job({.disk = {.every = 2, .directory = folder.path(), .background = false}});
  job.save_seconds = 1;
  job.files->before = [&](std::string_view, const auto& /*path*/) { job.clock += 10; };
  job.service.start();
  const Statistics before = job.service.statistics();
  const double began = job.clock;
  job.take_steps(4);
  const auto blocked = [&](Level level) {
    return job.service.statistics()[level].save_seconds - before[level].save_seconds;
  };
  EXPECT_EQ(blocked(Level::memory), 4);
  EXPECT_EQ(blocked(Level::disk), job.clock - began - 8);
  job.service.close();
}

class Traces : public testing::Test {
 protected:
  /// Collective. Rank 0's view will do, since the calls that write are collective.
  [[nodiscard]] json events() const {
    json read = json::parse(read_file(path)).at("traceEvents");
    MPI_Barrier(MPI_COMM_WORLD);
    return read;
  }
  /// This rank's.
  static std::vector<json> named(const json& all, std::string_view name) {
    std::vector<json> found;
    for (const json& event : all) {
      if (event.at("name") == name && event.at("pid") == rank() + 1) found.push_back(event);
    }
    return found;
  }
  static void expect_nested(const json& all) {
    std::map<int, std::vector<std::pair<double, double>>> tracks;
    for (const json& event : all) {
      if (event.at("ph") != "X") continue;
      const double begin = event.at("ts");
      tracks[event.at("tid")].emplace_back(begin, begin + event.at("dur").get<double>());
    }
    for (const auto& [track, spans] : tracks) {
      for (const auto& [begin, end] : spans) {
        for (const auto& [other_begin, other_end] : spans) {
          EXPECT_FALSE(begin < other_begin && other_begin + 1e-4 < end && end + 1e-4 < other_end);
        }
      }
    }
  }

  TempDir folder;
  std::filesystem::path path = folder / "trace.json";
};

TEST_F(Traces, HoldEveryRanksSavesFallsAndRecoveries) {
  if (rank() == 0) write_file(path, std::string(100'000, 'x'));
  ProtectedState run({.node = {.every = 2, .directory = folder / "node"},
                      .disk = {.every = 3, .directory = folder / "disk"},
                      .trace = {.file = path}});
  run.ramp("a", 1000, 0);
  run.service.start();
  for (int step = 1; step <= 6; ++step) ASSERT_FALSE(run.service.finish_step());
  ASSERT_TRUE(run.service.finish_step(CheckResult::failed("\"}],\\ \n\xff {} é")));
  run.service.close();

  const json all = events();
  expect_nested(all);
  EXPECT_EQ(named(all, "process_name").at(0).at("args").at("name"), fmt::format("rank {}", rank()));
  for (const auto& [name, count] : {std::pair{"save to memory", 7},
                                    {"save to node", 4},
                                    {"write to node", 4},
                                    {"save to disk", 3},
                                    {"write to disk", 3},
                                    {"restore from memory", 1},
                                    {"recovery", 1}}) {
    EXPECT_EQ(named(all, name).size(), count) << name;
  }
  const json save = named(all, "save to disk").at(1);
  EXPECT_EQ(save.at("args"), (json{{"step", 3}, {"bytes", 8000}}));
  EXPECT_NE(named(all, "write to disk").at(1).at("tid"), save.at("tid"));
  const std::string note = named(all, "fall").at(0).at("args").at("note");
  EXPECT_NE(note.find(R"("}],\ \x0a\xff {} é)"), std::string::npos) << note;
}

TEST_F(Traces, AreWrittenAtAStopAndOnGivingUp) {
  SimulatedJob job({.disk = {.directory = folder / "disk"},
                    .recovery = {.attempts = 0},
                    .stop = {.signals = {SIGUSR1}},
                    .trace = {.file = path}});
  job.service.start();
  if (is_last_rank()) std::raise(SIGUSR1);
  job.take_steps(1);
  EXPECT_EQ(named(events(), "stop").at(0).at("ts"), 1e6);
  job.service.clear_stop();
  EXPECT_TRUE(all_throw(ErrorCode::gave_up, "gave up", [&] { job.step(false); }));
  EXPECT_EQ(named(events(), "give up").size(), 1);
  job.service.close();
}

TEST_F(Traces, StayBoundedOverALongRun) {
  SimulatedJob job({.trace = {.file = path, .detail_bytes = 200'000}});
  job.service.start();
  job.take_steps(70);
  EXPECT_GE(named(events(), "save to memory").size(), 60) << "a minute has passed";

  job.step_seconds = 1e-6;
  job.take_steps(3000);
  EXPECT_GT(file_size(path), 200'000) << "the buffers have filled";
  EXPECT_TRUE(job.said_once("leaves out saves to the rings"));
  const auto bytes = file_size(path);
  job.take_steps(100);
  ASSERT_TRUE(job.step(false));
  job.service.close();
  EXPECT_LT(file_size(path), bytes + (1000 * ranks()));
  EXPECT_NE(read_file(path).find("\"recovery\""), std::string::npos);
}

TEST_F(Traces, ABadPathIsRefusedButALaterFailureOnlyWarns) {
  EXPECT_TRUE(all_throw(ErrorCode::io_failed, "missing",
                        [&] { SimulatedJob({.trace = {.file = folder / "missing/t.json"}}); }));
  EXPECT_TRUE(all_throw(ErrorCode::unknown_format, "regular file",
                        [&] { SimulatedJob({.trace = {.file = folder.path()}}); }));
  if (rank() == 0) create_directory(folder / "a:b");
  SimulatedJob job({.trace = {.file = folder / "a:b/12:00.json"}});
  job.service.start();
  if (rank() == 0) remove_all(folder / "a:b");
  job.take_steps(200);
  job.service.close();
  EXPECT_TRUE(job.said_once("the trace ends here"));
}

}  // namespace
}  // namespace belay::test
