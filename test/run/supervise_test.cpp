// belay run, as it is typed.

#include "belay/inspect.hpp"
#include "run/run_fixture.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;

class Supervise : public RunFixture {
 protected:
  Json account(const std::string& line, int exit_code) const {
    const Outcome outcome = shell(line);
    EXPECT_EQ(outcome.exit_code, exit_code) << outcome.out << outcome.err;
    for (const fs::path& left : fs::directory_iterator(folder_.path()))
      EXPECT_FALSE(left.filename().string().starts_with(".belay-run"));
    return Json::parse(outcome.out);
  }
  /// Sends the signal once a step has been taken.
  static std::string signalled(const std::string& line, const std::string& signal) {
    return fmt::format(
        "{} & until grep -qsazE '^calls=[0-9]{{2}}' .belay-run*/standing*; do sleep 0.02; done; "
        "kill -{} $!; wait $!",
        line, signal);
  }
  static std::vector<std::string> outcomes(const Json& account) {
    std::vector<std::string> all;
    for (const Json& launch : account["launches"]) all.push_back(launch["outcome"]);
    return all;
  }
  static std::string cause(const Json& account) { return account["cause"]; }
  [[nodiscard]] std::int64_t step_on_disk(const fs::path& folder = "ck") const {
    return list_checkpoints(folder_.path() / folder).at(0).info.step;
  }
};

TEST_F(Supervise, GetsUpAfterAKillALostNodeAndAHang) {
  const Json digest = clean_digest();
  write_script("faulty", R"(faults=(kill@15:1 kill@35:0 hang@45:2 kill@99)
      exec clamr 3 -t 60 --resume --node-every 10 --node-dir nodes --ranks-per-node 1 \
        --redundancy 2+1 --inject "${faults[BELAY_LAUNCH - 1]}")");
  write_script("lose", "((BELAY_LAUNCH != 3)) || rm -r \"$1\"");
  const Json said =
      account("belay run --json --hang-after 3s --between 'lose nodes/node-1' -- faulty", 0);
  EXPECT_THAT(outcomes(said), testing::ElementsAre("died", "died", "hung", "completed"));
  EXPECT_EQ(said["launches"][2]["first_step"], 30);
  EXPECT_EQ(said["launches"][2]["last_step"], 44);
  EXPECT_EQ(said["launches"][3]["first_step"], 40);
  EXPECT_GE(said["steps_lost"], 4);
  EXPECT_GT(said["seconds_lost"], 3);
  EXPECT_EQ(report()["digest"], digest);
}

TEST_F(Supervise, BelievesTheLibraryAndNotTheExitCode) {
  write_script("liar", "clamr 1 -t 60 -c 10 --resume --inject kill@$((BELAY_LAUNCH * 50)); exit 0");
  EXPECT_THAT(outcomes(account("belay run --json -- liar", 0)),
              testing::ElementsAre("died", "completed"));

  const Json unstable = account("belay run --json -- job 2 unstable 9", 1);
  EXPECT_THAT(outcomes(unstable), testing::ElementsAre("gave up"));
  EXPECT_THAT(cause(unstable), HasSubstr("gave up at step 3"));
  EXPECT_THAT(cause(account("BELAY_DISK_EVERY=soon belay run --json -- job 1 plain 9", 1)),
              testing::StartsWith("BELAY_DISK_EVERY"));
  EXPECT_THAT(cause(account("belay run --json -- job 1 fails_late 3", 1)),
              HasSubstr("the run is complete, but then the command exited with 3"));
  EXPECT_THAT(outcomes(account("belay run --json -- job 1 never_closes 3", 0)),
              testing::ElementsAre("completed"));
}

TEST_F(Supervise, DoesNotLoop) {
  const Json stuck =
      account("belay run --json -- clamr 1 -t 60 -c 10 --resume --inject kill@25", 1);
  EXPECT_THAT(outcomes(stuck).size(), testing::AnyOf(4, 5));
  EXPECT_THAT(cause(stuck), HasSubstr("3 launches in a row got no further"));
  EXPECT_THAT(cause(account("belay run --json --attempts 2 -- false", 1)),
              HasSubstr("2 launches in a row got no further, and the last died: the command exited "
                        "with 1 before it opened"));
  EXPECT_THAT(cause(account("belay run --json --launches 1 -- false", 1)), HasSubstr("--launches"));
  EXPECT_THAT(cause(account("belay run --json --between false -- false", 1)),
              HasSubstr("--between failed"));
  EXPECT_THAT(cause(account("belay run --json -- ./missing", 1)),
              HasSubstr("cannot run './missing': No such file"));
  EXPECT_THAT(cause(account("belay run --json --work-dir missing -- true", 1)),
              HasSubstr("cannot write to missing"));
  for (const char* wrong : {"", "--", "--hang-after soon -- true", "--launches 0 -- true"})
    EXPECT_EQ(shell(fmt::format("belay run {}", wrong)).exit_code, 2) << wrong;
}

TEST_F(Supervise, ALongRestoreIsNoHang) {
  const std::string options = "export BELAY_DISK_DIRECTORY=ck BELAY_DISK_EVERY=2; ";
  ASSERT_EQ(shell(options + "job 2 plain 4").exit_code, 0);
  EXPECT_THAT(
      outcomes(account(options + "belay run --json --hang-after 2 -- job 2 slow_restore 6", 0)),
      testing::ElementsAre("completed"));
}

TEST_F(Supervise, TurnsASignalIntoAStopWhateverTheProgramDoes) {
  account(signalled("belay run --json -- clamr 2 -t 1000000 -c 1000000 --dir ck", "TERM"), 75);
  EXPECT_EQ(report()["stop_reason"], "signal");
  EXPECT_EQ(report()["step"], step_on_disk());
  for (const auto& [kind, words] : {std::pair{"plain", "never asks"}, {"goes_on", ""}}) {
    const Json said = account(
        signalled(
            fmt::format("BELAY_DISK_DIRECTORY={0} belay run --json -- job 2 {0} 1000000", kind),
            "USR1"),
        75);
    EXPECT_THAT(cause(said), HasSubstr(words));
    EXPECT_GE(step_on_disk(kind), 9);
  }
  EXPECT_THAT(cause(account(signalled("belay run --json -- job 1 plain 1000000", "TERM"), 75)),
              HasSubstr("no disk.directory"));
}

TEST_F(Supervise, StopsAndResumesAnFtiProgram) {
  write_file(
      folder_ / "config.fti",
      "[basic]\nnode_size = 1\ngroup_size = 2\nckpt_dir = local\nglbl_dir = global\nmeta_dir = "
      "meta\n"
      "ckpt_l1 = 60\n[restart]\nfailure = 0\n[advanced]\nlocal_test = 1\nmax_sync_intv = 8\n");
  EXPECT_EQ(account("belay run --json -- job 2 fti 5", 0)["outcome"], "completed");
  account(signalled("belay run --json -- job 2 fti 1000000", "TERM"), 75);
  const Json resumed = account("belay run --json -- job 2 fti 5", 0);
  EXPECT_GE(resumed["launches"][0]["first_step"], 1);
}

TEST_F(Supervise, DoesNotTakeASideJobForTheRun) {
  account("belay run --json -- job 2 side_job 3", 0);
}

TEST_F(Supervise, CountsWallTimeFromItsOwnStart) {
  write_script("late", "sleep 2; exec clamr 1 -t 1000000 --wall-time 2");
  account("belay run --json -- late", 75);
  EXPECT_EQ(report()["step"], 1);
}

TEST_F(Supervise, PassesArgumentsAsTheyAre) {
  const Outcome outcome = shell(R"(belay run -- printf '%s|' '$HOME *' '' -- --json '[a,b]' run)");
  EXPECT_EQ(outcome.out, "$HOME *||--|--json|[a,b]|run|");
  EXPECT_EQ(outcome.exit_code, 0);
}

TEST_F(Supervise, LeavesNoProcessBehindAndEndsNoOther) {
  write_script("untidy",
               "setsid bash -c 'trap \"\" TERM; echo $$ >stray; exec sleep 60' & until [[ -s stray "
               "]]; do sleep 0.01; done; $1");
  const Outcome ended =
      shell("sleep 60 & other=$!; belay run -- untidy true; ! kill -0 $(<stray) && kill $other");
  EXPECT_EQ(ended.exit_code, 0) << ended.err;
  const Outcome killed = shell(
      "rm stray; belay run -- untidy wait & until [[ -s stray ]]; do sleep 0.01; done; kill -KILL "
      "$!; "
      "while kill -0 $(<stray) || compgen -G '.belay-run*'; do sleep 0.1; done");
  EXPECT_LT(killed.seconds, 30);
}

TEST_F(Supervise, FlushesBeforeItGivesUp) {
  const std::string flags = "-t 60 --resume -c 1000 --dir ck --node-every 10 --node-dir nodes";
  account("belay run --json --flush --launches 1 -- clamr 2 --inject kill@25 " + flags, 1);
  EXPECT_EQ(step_on_disk(), 20);
}

TEST_F(Supervise, ASecondStageBeginsFromAFileAndThenResumesItself) {
  const Json digest = clean_digest();
  ASSERT_EQ(shell("clamr 1 -t 20 -c 20 --dir first").exit_code, 0);
  write_script("stage",
               "exec clamr 2 -t 60 -c 10 --dir second -R first --resume --inject "
               "kill@$((BELAY_LAUNCH * 45))");
  const Json said = account("belay run --json -- stage", 0);
  EXPECT_EQ(said["launches"][0]["first_step"], 20);
  EXPECT_EQ(said["launches"][1]["first_step"], 40);
  EXPECT_EQ(report()["digest"], digest);
}

}  // namespace
}  // namespace belay::test
