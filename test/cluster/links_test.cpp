// belay neither deletes nor writes through a link, and breaks none.

#include "cluster.hpp"
#include "job_state.hpp"

namespace belay::test {
namespace {

struct Branching {
  std::string name;
  std::string line;
};

void PrintTo(const Branching& way, std::ostream* out) { *out << way.name; }

class Branch : public ClusterTest, public testing::WithParamInterface<std::tuple<Branching, int>> {
 protected:
  // An automatic interval is what makes belay keep launches.txt.
  [[nodiscard]] Outcome job_in(const std::string& folder, const Words& actions) const {
    return job(actions, {0,
                         {"BELAY_DISK_DIRECTORY=" + folder,
                          "BELAY_DISK_SUBFILES=" + std::to_string(std::get<int>(GetParam())),
                          "BELAY_NODE_EVERY=auto", "BELAY_NODE_DIRECTORY=nodes",
                          "BELAY_RECOVERY_ATTEMPTS_PER_SNAPSHOT=1"},
                         false});
  }

  void expect_no_dangling_link() const {
    for (const auto& entry : fs::recursive_directory_iterator(root_ / "branch")) {
      EXPECT_TRUE(fs::exists(entry.path())) << entry.path();
    }
  }
};

TEST_P(Branch, LeavesItsBaseAlone) {
  ASSERT_TRUE(succeeded(job_in("base", {"start", "run=1"})));
  ASSERT_TRUE(succeeded(job_in("base", {"start", "run=4"})));
  const auto base = fingerprint("base");
  ASSERT_TRUE(base.contains("superseded") && base.contains("launches.txt"));
  shell(std::get<Branching>(GetParam()).line);

  // Retention drops step 2, and the falls abandon step 4. Both are links.
  EXPECT_TRUE(
      succeeded(job_in("branch", {"resume", "run=5", "fall", "fall", "fall"}), "fell back to 3"));
  EXPECT_EQ(fingerprint("base"), base);
  expect_no_dangling_link();
  EXPECT_THAT(sound_steps("branch"), testing::Contains(3));

  EXPECT_TRUE(succeeded(job_in("branch", {"start", "run=4"})));
  EXPECT_EQ(fingerprint("base"), base);
  expect_no_dangling_link();
  EXPECT_THAT(sound_steps("branch", CheckpointState::superseded), testing::IsSupersetOf({3, 4, 5}));
}

INSTANTIATE_TEST_SUITE_P(
    Links, Branch,
    testing::Combine(
        testing::Values(Branching{"absolute", R"(mkdir branch; ln -s "$PWD"/base/* branch/)"},
                        Branching{"relative", "mkdir branch; cd branch; ln -s ../base/* ."},
                        Branching{"hard", "cp -al base branch"},
                        Branching{"file_by_file", R"(cp -rs "$PWD"/base branch)"}),
        testing::Values(0, 2)),
    [](const auto& way) {
      return std::get<0>(way.param).name + (std::get<1>(way.param) > 0 ? "_subfiles" : "");
    });

using Links = ClusterTest;

TEST_F(Links, ACheckpointWithALinkInItsFolderOutlivesRetentionAndAFreshStart) {
  for (const std::string subfiles : {"0", "2"}) {
    SCOPED_TRACE("subfiles: " + subfiles);
    const JobSetup setup{0, {"BELAY_DISK_KEEP=2", "BELAY_DISK_SUBFILES=" + subfiles}, false};
    const fs::path best = root_ / "run/best.belay";
    fs::remove_all(root_ / "run");
    ASSERT_TRUE(succeeded(job({"start", "run=1"}, setup)));
    fs::create_symlink("step-00000001.belay", best);
    const SnapshotInfo chosen = CheckpointReader(best).contents().info;

    ASSERT_TRUE(succeeded(job({"resume", "run=5"}, setup)));
    ASSERT_THAT(sound_steps("run"), testing::ElementsAre(5, 4, 1));
    ASSERT_TRUE(succeeded(job({"start", "run=1"}, setup)));
    ASSERT_EQ(problem_with(best), "");
    EXPECT_EQ(CheckpointReader(best).contents().info, chosen);
    EXPECT_EQ(fs::canonical(best).parent_path(), root_ / "run/superseded");
  }
}

TEST_F(Links, ATraceOrAConvertedFileReplacesALink) {
  for (const std::string link : {"ln -s", "ln"}) {
    SCOPED_TRACE(link);
    shell(
        "rm -f trace.json out.*; echo precious >other; for name in trace.json out.belay out.h5; "
        "do " +
        link + " other $name; done");
    EXPECT_TRUE(succeeded(job({"start"}, {0, {"BELAY_TRACE_FILE=trace.json"}, false})));
    EXPECT_THAT(read_file(root_ / "trace.json"), HasSubstr("traceEvents"));
    for (const char* name : {"out.belay", "out.h5"}) {
      EXPECT_TRUE(
          succeeded(run({BELAY_TOOL, "convert", "--force", "run", name}, {.cached = false})));
      EXPECT_EQ(problem_with(root_ / name), "");
    }
    EXPECT_TRUE(read_file(root_ / "other") == "precious\n");
  }
}

class LinkedNodeCopies : public ClusterTest, public testing::WithParamInterface<bool> {
 protected:
  // Files in RAM are mapped, and others are written.
  const TempDir place_{GetParam() ? "/dev/shm" : fs::temp_directory_path()};
  const JobSetup setup_{0,
                        {"BELAY_DISK_DIRECTORY=", "BELAY_DISK_EVERY=", "BELAY_NODE_EVERY=1",
                         "BELAY_NODE_DIRECTORY=" + (place_ / "nodes").string()},
                        false};
  void link_copies() const { shell("cd '" + place_.path().string() + "'; cp -al nodes copy"); }
};

TEST_P(LinkedNodeCopies, StayAsTheyAreWhenTheRunIsResumed) {
  ASSERT_TRUE(succeeded(job({"start", "run=2", "suspend"}, setup_)));
  link_copies();
  const auto before = fingerprint(place_ / "copy");
  EXPECT_TRUE(succeeded(job({"resume", "run=6"}, setup_), "resumed 2 from node"));
  EXPECT_EQ(fingerprint(place_ / "copy"), before);
}

TEST_P(LinkedNodeCopies, StayAsTheyAreWhenALiveRunGoesOn) {
  PausedJob live(*this, {"start", "run=2"}, {"run=6", "suspend"}, setup_);
  link_copies();
  const auto before = fingerprint(place_ / "copy", Claims::left_out);
  EXPECT_TRUE(succeeded(live.finish()));
  EXPECT_TRUE(succeeded(job({"resume"}, setup_), "resumed 6 from node"));
  EXPECT_EQ(fingerprint(place_ / "copy", Claims::left_out), before);
}

INSTANTIATE_TEST_SUITE_P(Links, LinkedNodeCopies, testing::Bool(),
                         [](const auto& in_ram) { return in_ram.param ? "in_ram" : "on_disk"; });

}  // namespace
}  // namespace belay::test
