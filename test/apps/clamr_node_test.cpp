// clamr_mini as several nodes, killed and relaunched, and the belay tool on what it leaves.

#include <fmt/core.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "belay/node_copies.hpp"
#include "node/node_job.hpp"
#include "support/launch.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Words = std::vector<std::string>;

const bool is_thorough = std::getenv("BELAY_TEST_THOROUGH") != nullptr;
const Words problem{"-n", "96", "-l", "2", "-i", "0", "-t", is_thorough ? "240" : "60"};

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

const Json& clean_digest() {
  static const Json digest = [] {
    const TempDir folder;
    launch(Words{CLAMR_MINI, "--report", "r.json"} + problem, {.directory = folder.path()});
    return Json::parse(read_file(folder / "r.json")).at("digest");
  }();
  return digest;
}

struct Machine {
  const char* name;
  int ranks;
  int per_node;
  const char* redundancy;
  int survives;

  [[nodiscard]] int nodes() const { return (ranks + per_node - 1) / per_node; }
};

class Job {
 public:
  explicit Job(const Machine& machine) : machine_(machine) {}

  /// `timeout` kills the one process that it has started, and mpiexec then ends the rest.
  Outcome run(const Words& flags = {}, double kill_after_seconds = 0) const {
    const Words killer{"timeout", "--foreground", "-s", "KILL", std::to_string(kill_after_seconds)};
    const Words level{"--node-every",     "2",
                      "--node-dir",       nodes(),
                      "--redundancy",     machine_.redundancy,
                      "--ranks-per-node", std::to_string(machine_.per_node)};
    return launch(
        killer + Words{CLAMR_MINI, "--resume", "--report", "r.json"} + problem + level + flags,
        {.ranks = machine_.ranks, .directory = folder_.path()});
  }

  Json finish() const {
    const Outcome outcome = run();
    EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
    Json report = Json::parse(read_file(folder_ / "r.json"));
    EXPECT_EQ(report["digest"], clean_digest());
    EXPECT_TRUE(fs::is_empty(nodes()));
    return report;
  }

  [[nodiscard]] fs::path nodes() const { return folder_ / "nodes"; }

  [[nodiscard]] std::int64_t newest_step() const {
    for (const NodeRun& run : list_node_runs(nodes())) {
      for (const NodeCopy& copy : run.copies) {
        if (copy.committed) return copy.info.step;
      }
    }
    return -1;
  }

  /// As many nodes as the redundancy covers are lost or altered anywhere, and all others have a
  /// header altered in each file.
  void harm(std::mt19937& random, bool only_lose) const {
    std::vector<int> order(machine_.nodes());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    for (int place = 0; place < machine_.nodes(); ++place) {
      const bool is_victim = place < machine_.survives;
      if (is_victim && (only_lose || random() % 2 == 0)) {
        lose_node(nodes(), order[place]);
        continue;
      }
      const fs::path node = nodes() / fmt::format("node-{}", order[place]);
      if (!fs::exists(node)) continue;
      for (const fs::path& file : files_under(node)) {
        const std::uint64_t size = fs::file_size(file);
        for (int flips = is_victim ? 5 : 1; flips > 0 && size > 0; --flips) {
          flip_byte(file, random() % (is_victim ? size : 4096));
        }
      }
    }
  }

 private:
  Machine machine_;
  RamDir folder_;
};

class ClamrOnNodes : public testing::TestWithParam<Machine> {};

TEST_P(ClamrOnNodes, AlwaysEndsWithTheCleanDigest) {
  for (unsigned seed = 0; seed < (is_thorough ? 3 : 1); ++seed) {
    std::mt19937 random(seed + GetParam().ranks);
    const Job job(GetParam());
    // A known kill first: it proves a rebuild, and shows how long a launch takes to get going.
    const double seconds = job.run({"--inject", "kill@11:1"}).seconds;
    std::int64_t harmed_step = job.newest_step();
    ASSERT_EQ(harmed_step, 10);
    job.harm(random, true);
    const Outcome rebuilt = job.run({"--inject", "kill@13"});
    EXPECT_NE(rebuilt.err.find("for step 10 from the redundancy"), std::string::npos)
        << rebuilt.err;

    for (int kills = is_thorough ? 12 : 2; kills > 0; --kills) {
      // Only a newer snapshot shows that the last harm has been made good.
      if (const std::int64_t step = job.newest_step(); step > harmed_step) {
        job.harm(random, false);
        harmed_step = step;
      }
      const Outcome killed =
          job.run({}, seconds * std::uniform_real_distribution(0.6, 1.4)(random));
      ASSERT_EQ(killed.err.find("no older checkpoint"), std::string::npos) << killed.err;
      if (job.newest_step() < 0) harmed_step = 0;  // It got to the end, and will start afresh.
      fmt::print("exit {} with step {} committed\n", killed.exit_code, job.newest_step());
    }
    job.finish();
  }
}

const std::vector<Machine> machines{{"three_plus_one", 4, 1, "3+1", 1},
                                    {"two_plus_two", 8, 2, "2+2", 2},
                                    {"uneven_partners", 5, 2, "partner", 1},
                                    {"six_nodes", 6, 1, "2+2", 2}};

INSTANTIATE_TEST_SUITE_P(Node, ClamrOnNodes,
                         testing::ValuesIn(machines.begin(),
                                           machines.begin() + (is_thorough ? 4 : 2)),
                         [](const auto& machine) { return machine.param.name; });

TEST(NodeTool, ListsVerifiesAndCleansWhatAKilledJobLeft) {
  const Job job({"", 2, 1, "partner", 1});
  const auto tool = [&](const Words& words, int exit_code) {
    const Outcome outcome = launch(Words{BELAY_TOOL} + words + Words{job.nodes()});
    EXPECT_EQ(outcome.exit_code, exit_code) << outcome.out << outcome.err;
    return outcome.out;
  };
  job.run({"--inject", "kill@5"});
  const Json newest = Json::parse(tool({"list", "--json"}, 0))["checkpoints"].at(0);
  EXPECT_EQ(newest["level"], "node");
  EXPECT_EQ(newest["step"], 4);
  EXPECT_EQ(newest["state"], "complete");
  EXPECT_EQ(newest["redundancy"], "partner");
  EXPECT_EQ(newest["live"], false);
  EXPECT_NE(tool({"verify"}, 0).find(": ok"), std::string::npos);

  const fs::path image = file_named(job.nodes(), "slot-0.rank-1");
  flip_byte(image, 5000);
  const Json damage = Json::parse(tool({"verify", "--json"}, 1))["files"][0]["damage"].at(0);
  EXPECT_EQ(damage["path"], image.string());
  EXPECT_EQ(damage["rank"], 1);
  EXPECT_TRUE(damage["array"].is_string());
  lose_node(job.nodes(), 1);
  EXPECT_NE(tool({"list"}, 0).find("partial: 1 of 2 ranks are here"), std::string::npos);
  EXPECT_NE(tool({"clean", "--dry-run"}, 0).find("would be removed"), std::string::npos);
  tool({"clean", "--run", "run-0"}, 1);
  EXPECT_EQ(job.finish()["restarted_from"], Json({{"step", 4}, {"level", "node"}}));

  job.run({"--inject", "kill@5"});
  const fs::path notes = file_named(job.nodes(), "slot-0.rank-1").parent_path() / "notes";
  write_file(notes, "not belay's");
  EXPECT_EQ(Json::parse(tool({"clean", "--json"}, 0))["runs"].at(0)["removed"], true);
  EXPECT_EQ(files_under(job.nodes(), "").size(), 3);
  EXPECT_TRUE(fs::exists(notes));
}

}  // namespace
}  // namespace belay::test
