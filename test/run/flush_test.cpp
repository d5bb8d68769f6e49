// belay flush, on what killed jobs have left.

#include "belay/node_copies.hpp"
#include "node/node_job.hpp"
#include "run/run_fixture.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;

class Flush : public RunFixture {
 protected:
  /// Node copies of steps 20 and 30, and a checkpoint of step 30 to compare with.
  void leave_copies(int ranks, int per_node, const std::string& redundancy,
                    const std::string& name = "run") const {
    shell(
        fmt::format("BELAY_NODE_KEEP=2 clamr {} -t 60 -c 30 --dir {} --node-every 10 --node-dir "
                    "nodes --ranks-per-node {} "
                    "--redundancy {} --inject kill@35",
                    ranks, name, per_node, redundancy));
  }
  /// Process P sees the folder `host-P` as `nodes`.
  Outcome flush_on_hosts(int processes, const std::string& folder) const {
    write_script("on_host",
                 R"(exec belay flush "host-${PMI_RANK:-$OMPI_COMM_WORLD_RANK}" "$1" --json)");
    return shell(fmt::format("{} -n {} env LD_PRELOAD={} on_host {}", mpiexec(), processes,
                             polite_polling(), folder));
  }
  void expect_step_30(const Outcome& outcome, const std::string& folder, int rebuilt) const {
    ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
    EXPECT_EQ(Json::parse(outcome.out)["step"], 30);
    EXPECT_EQ(Json::parse(outcome.out)["rebuilt_ranks"], rebuilt);
    EXPECT_EQ(shell(fmt::format("belay verify {0} && belay diff {0} run", folder)).exit_code, 0);
    EXPECT_EQ(shell("ls -A " + folder).out, "step-00000030.belay\n");
  }
};

TEST_F(Flush, AloneItRebuildsALostNodeAndTheRunGoesOnWithOtherRanks) {
  const Json digest = clean_digest();
  leave_copies(5, 2, "2+1");
  lose_node(folder_ / "nodes", 0);
  expect_step_30(shell("belay flush nodes out --json"), "out", 2);
  EXPECT_THAT(shell("belay flush nodes out").out, HasSubstr("nothing was written"));
  EXPECT_EQ(shell("clamr 3 -t 60 --resume --dir out").exit_code, 0);
  EXPECT_EQ(report()["restarted_from"]["step"], 30);
  EXPECT_EQ(report()["digest"], digest);
}

TEST_F(Flush, WorksHoweverTheFoldersLieOnTheHosts) {
  leave_copies(4, 1, "2+2");
  lose_node(folder_ / "nodes", 1);
  // The folders that each host has. More hosts than ranks, hosts with nothing, and shared storage.
  for (int number = 0;
       const std::vector<std::string>& hosts : std::vector<std::vector<std::string>>{
           {"0", "2", "3"}, {"3", "20"}, {"", "0", "", "2", "3"}}) {
    std::string placing = "rm -rf host-*";
    for (int host = 0; const std::string& nodes : hosts) {
      placing += fmt::format("; mkdir host-{}", host);
      for (const char node : nodes)
        placing += fmt::format("; cp -a nodes/node-{} host-{}", node, host);
      ++host;
    }
    shell(placing);
    const std::string folder = fmt::format("out{}", ++number);
    expect_step_30(flush_on_hosts(static_cast<int>(hosts.size()), folder), folder, 1);
  }
  shell("rm -r host-*; for p in 0 1 2; do ln -s nodes host-$p; done");
  expect_step_30(flush_on_hosts(3, "shared"), "shared", 1);
}

TEST_F(Flush, TakesAnOlderCopyAndThenSaysWhatIsLost) {
  leave_copies(2, 1, "none");
  const auto damage = [&](std::int64_t step) {
    for (const fs::path& file : files_under(folder_ / "nodes/node-1")) {
      const auto runs = list_node_runs(file);
      if (!runs.empty() && !runs[0].copies.empty() && runs[0].copies[0].info.step == step)
        flip_byte(file, 5000);
    }
  };
  damage(30);
  const Outcome older = shell("belay flush nodes out");
  EXPECT_THAT(older.err, HasSubstr("step 30 cannot be recovered"));
  EXPECT_THAT(older.out, HasSubstr("wrote step 20"));
  damage(20);
  damage(10);
  const Outcome none = shell("belay flush nodes none");
  EXPECT_EQ(none.exit_code, 1);
  EXPECT_THAT(none.err, HasSubstr("data of rank 1 is damaged, and there is no redundancy"));
  EXPECT_TRUE(fs::is_empty(folder_ / "none"));
}

TEST_F(Flush, RefusesToGuessOrToMixRuns) {
  EXPECT_THAT(shell("belay flush nodes out").err, HasSubstr("there is no node copy here"));
  leave_copies(1, 1, "none");
  leave_copies(1, 1, "none", "other");
  const Outcome unsure = shell("belay flush nodes out");
  EXPECT_EQ(unsure.exit_code, 1);
  EXPECT_THAT(unsure.err, HasSubstr("name one of the runs"));
  EXPECT_FALSE(fs::exists(folder_ / "out"));

  const Json listed = Json::parse(shell("belay list nodes --json").out)["checkpoints"];
  const std::string name = std::ranges::find_if(listed, [](const Json& copy) {
                             return copy["identity"].get<std::string>().ends_with("/run");
                           })->at("run");
  EXPECT_THAT(shell("belay flush nodes other --run " + name).err, HasSubstr("of another run"));
  expect_step_30(shell("belay flush nodes out --json --run " + name), "out", 0);
  EXPECT_EQ(
      shell("rm other/*30.belay && belay flush nodes other && belay diff run other").exit_code, 0);
}

TEST_F(Flush, LeavesALiveJobAlone) {
  const Outcome outcome = shell(
      "clamr 1 -t 1000000 --node-every 5 --node-dir nodes --stop-file STOP & "
      "until belay list nodes 2>&1 | grep -q complete; do sleep 0.05; done; belay flush nodes out; "
      "touch STOP; wait");
  EXPECT_THAT(outcome.err, HasSubstr("another live job"));
}

}  // namespace
}  // namespace belay::test
