// Files that several nodes write, each through its own cache.

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "cluster.hpp"
#include "job_state.hpp"

namespace belay::test {
namespace {

struct Layout {
  std::string name;
  Words variables;
};

void PrintTo(const Layout& layout, std::ostream* out) { *out << layout.name; }

const std::string hdf5 = "BELAY_DISK_FORMAT=hdf5";
const std::string lz4 = "BELAY_DISK_COMPRESSION=lz4";
const std::string md5 = "BELAY_DISK_MD5=true";
// ROMIO has a driver of its own for NFS, which locks.
const std::string on_nfs = "NODE_CACHE_NFS=1";
// Long enough for all ranks to open a file before the first has written it back.
const std::string slow_server = "NODE_CACHE_LATENCY_MS=5";

const std::vector<Layout> layouts{{"plain", {}},
                                  {"lz4", {lz4, on_nfs}},
                                  {"subfiles", {"BELAY_DISK_SUBFILES=2"}},
                                  {"md5", {md5, on_nfs, "NODE_CACHE_PAGE=65536"}},
                                  {"hdf5", {hdf5, "NODE_CACHE_PAGE=65536"}},
                                  {"hdf5_md5", {hdf5, md5, on_nfs}},
                                  {"hdf5_compressed", {hdf5, lz4, on_nfs}}};

Words thread_flag(bool multiple) { return multiple ? Words{"--multiple"} : Words{}; }

class Writes : public ClusterTest,
               public testing::WithParamInterface<std::tuple<Layout, bool, std::string>> {};

TEST_P(Writes, EveryCheckpointIsSound) {
  const auto& [layout, multiple, locks] = GetParam();
  const Outcome outcome =
      job(thread_flag(multiple) + Words{"resume", "run=3"},
          {4, layout.variables + Words{"BELAY_DISK_DIRECTORY=new/run", "BELAY_DISK_KEEP=0",
                                       slow_server, "NODE_CACHE_LOCKS=" + locks}});
  ASSERT_TRUE(succeeded(outcome));
  ASSERT_THAT(sound_steps("new/run"), testing::ElementsAre(3, 2, 1, 0));
  if (layout.name != "hdf5_compressed") return;
  const bool is_refused = locks == "524";
  EXPECT_EQ(list_checkpoints(root_ / "new/run").front().storage.compression,
            is_refused ? Compression::none : Compression::lz4);
  int warnings = 0;
  std::istringstream lines(outcome.out);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("warning") && occurrences(line, "compress") > 0) ++warnings;
  }
  EXPECT_EQ(warnings, is_refused ? 1 : 0) << outcome.out;
}

std::string name_of_case(const testing::TestParamInfo<Writes::ParamType>& info) {
  const auto& [layout, multiple, locks] = info.param;
  return layout.name + (multiple ? "_multiple_" : "_single_") + locks;
}

INSTANTIATE_TEST_SUITE_P(Cached, Writes,
                         testing::Combine(testing::ValuesIn(layouts), testing::Bool(),
                                          testing::ValuesIn(lock_modes)),
                         name_of_case);

TEST_F(ClusterTest, DifferentialWritesAreSoundThroughEachNodesCache) {
  ASSERT_TRUE(succeeded(job({"resume", "run=7", "check=run", "fall", "run=9"},
                            {4,
                             {"BELAY_DISK_DIFFERENTIAL=true", "BELAY_DISK_KEEP=2",
                              "BELAY_MEMORY_EVERY=never", on_nfs, slow_server}})));
  EXPECT_THAT(sound_steps("run"), testing::ElementsAre(9, 8));
}

class OtherWrites : public ClusterTest, public testing::WithParamInterface<std::string> {
 protected:
  const std::string locks_ = "NODE_CACHE_LOCKS=" + GetParam();
};

TEST_P(OtherWrites, TheTraceHasTheEventsOfAllRanks) {
  for (const std::string nfs : {"0", "1"}) {
    SCOPED_TRACE("NFS: " + nfs);
    const std::string file = "trace" + nfs + ".json";
    ASSERT_TRUE(succeeded(
        job({"start", "run=3"}, {4,
                                 {"BELAY_DISK_DIRECTORY=", "BELAY_DISK_EVERY=", locks_, slow_server,
                                  "BELAY_TRACE_FILE=" + file, "NODE_CACHE_NFS=" + nfs}})));
    const std::string text = read_file(root_ / file);
    ASSERT_EQ(text.find('\0'), std::string::npos) << "a write was lost";
    const auto trace = nlohmann::json::parse(text);
    std::set<int> processes;
    for (const auto& event : trace.at("traceEvents")) {
      if (event.at("ph") == "X" && event.at("args").at("step") == 3) {
        processes.insert(event.at("pid").get<int>());
      }
    }
    EXPECT_EQ(processes.size(), 4);
  }
}

TEST_P(OtherWrites, ConvertWritesEachLayout) {
  ASSERT_TRUE(succeeded(job({"start"}, {.ranks = 3, .cached = false})));
  for (const Words& target : {Words{"a.belay", "--subfiles", "2"}, Words{"b.h5", "--md5"},
                              Words{"c.h5", "--compress", "lz4"}}) {
    EXPECT_TRUE(
        succeeded(run(Words{BELAY_TOOL, "convert", "run"} + target, {0, {locks_, on_nfs}})));
    EXPECT_EQ(problem_with(root_ / target.front()), "");
  }
}

INSTANTIATE_TEST_SUITE_P(Cached, OtherWrites, testing::ValuesIn(lock_modes),
                         [](const auto& mode) { return mode.param; });

class HugePages : public ClusterTest, public testing::WithParamInterface<Layout> {};

// No layout keeps writers apart here, so it is down to the check before the commit.
TEST_P(HugePages, ASaveIsSoundOrAnErrorThatKeepsTheOlderOnes) {
  const Words options = GetParam().variables + Words{"BELAY_DISK_KEEP=2"};
  ASSERT_TRUE(succeeded(job({"start", "run=1"}, {4, options, false})));
  const Outcome outcome =
      job({"--keep-going", "resume", "run=2", "run=3", "run=4"},
          {4, options + Words{"NODE_CACHE_PAGE=1048576",
                              "NODE_CACHE_LOCKS=" + std::to_string(ENOSYS), slow_server}});
  ASSERT_THAT(outcome.out, HasSubstr("resumed 1 from disk")) << outcome.err;
  std::vector<int> saved{1, 0};
  for (const int step : {2, 3, 4}) {
    if (occurrences(outcome.out, "reached " + std::to_string(step)) == 0) continue;
    saved = {step, saved.front()};
  }
  EXPECT_EQ(outcome.exit_code, occurrences(outcome.out, "reached ") == 3 ? 0 : 1) << outcome.err;
  EXPECT_EQ(sound_steps("run"), saved) << outcome.out;
}

INSTANTIATE_TEST_SUITE_P(Cached, HugePages,
                         testing::Values(Layout{"plain", {}}, Layout{"lz4", {lz4}},
                                         Layout{"subfiles", {"BELAY_DISK_SUBFILES=2"}},
                                         Layout{"hdf5", {hdf5}}),
                         testing::PrintToStringParamName());

class NewFolder : public ClusterTest, public testing::WithParamInterface<Layout> {};

TEST_P(NewFolder, IsFoundByRanksThatHaveSeenItMissing) {
  for (const bool multiple : {false, true}) {
    const std::string folder = multiple ? "multiple/run" : "single/run";
    EXPECT_TRUE(
        succeeded(job(thread_flag(multiple) + Words{"look=" + folder, "start", "run=1"},
                      {3, GetParam().variables + Words{"BELAY_DISK_DIRECTORY=" + folder}})));
    EXPECT_THAT(sound_steps(folder), testing::ElementsAre(1, 0));
  }
}

INSTANTIATE_TEST_SUITE_P(Cached, NewFolder,
                         testing::Values(Layout{"subfiles", {"BELAY_DISK_SUBFILES=2"}},
                                         Layout{"hdf5", {hdf5}}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace belay::test
