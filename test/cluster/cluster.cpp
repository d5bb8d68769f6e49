#include "cluster.hpp"

#include <csignal>

#include "job_state.hpp"

namespace belay::test {
namespace {

testing::AssertionResult ended_with(const Outcome& outcome, int code, std::string_view words) {
  if (outcome.exit_code == code && outcome.out.find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "expected " << code << " and \"" << words << "\", but got "
                                     << outcome.exit_code << ":\n"
                                     << outcome.out << outcome.err;
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Outcome ClusterTest::run(const Words& command, const JobSetup& setup) const {
  Words variables{"BELAY_DISK_DIRECTORY=run", "BELAY_DISK_EVERY=1"};
  if (setup.cached) {
    variables = variables + Words{"LD_PRELOAD=" NODE_CACHE ":" POLITE_POLLING,
                                  "NODE_CACHE_FOLDERS=" + root_.string(), "NODE_CACHE_HOST=node%r"};
  }
  return launch(Words{"env"} + variables + setup.variables + command,
                {.ranks = setup.ranks, .directory = root_, .timeout_seconds = 60});
}

Outcome ClusterTest::job(const Words& actions, const JobSetup& setup) const {
  return run(Words{CLUSTER_JOB} + actions, setup);
}

void ClusterTest::shell(const std::string& line) const {
  EXPECT_TRUE(succeeded(launch({"sh", "-ec", line}, {.directory = root_}))) << line;
}

std::vector<int> ClusterTest::sound_steps(const fs::path& folder, CheckpointState state) const {
  std::vector<int> steps;
  if (!fs::exists(root_ / folder)) return steps;
  for (const ListedCheckpoint& entry : list_checkpoints(root_ / folder)) {
    EXPECT_EQ(problem_with(entry.path), "") << entry.path;
    if (entry.state == state) steps.push_back(static_cast<int>(entry.info.step));
  }
  return steps;
}

std::map<std::string, std::size_t> ClusterTest::fingerprint(const fs::path& folder,
                                                            Claims claims) const {
  std::map<std::string, std::size_t> hashes;
  for (const auto& entry : fs::recursive_directory_iterator(root_ / folder)) {
    const std::string name = entry.path().filename();
    const bool is_claim = name.starts_with(".belay-") || name.starts_with("lock");
    if (is_claim && claims == Claims::left_out) continue;
    hashes[entry.path().lexically_relative(root_ / folder)] =
        entry.is_regular_file() ? std::hash<std::string>()(read_file(entry)) : 0;
  }
  return hashes;
}

ClusterTest::PausedJob::PausedJob(const ClusterTest& test, const Words& before, const Words& after,
                                  const JobSetup& setup) {
  const fs::path note = mailbox_ / "pid";
  const Words actions = before + Words{"pause=" + note.string()} + after;
  outcome_ =
      std::async(std::launch::async, [&test, actions, setup] { return test.job(actions, setup); });
  while (!fs::exists(note) || !read_file(note).ends_with('\n')) {
    if (outcome_.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready) continue;
    const Outcome early = outcome_.get();
    throw std::runtime_error("the job ended before its pause:\n" + early.out + early.err);
  }
  pid_ = std::stoi(read_file(note));
}

ClusterTest::PausedJob::~PausedJob() { send(SIGKILL); }

bool ClusterTest::PausedJob::is_running() const {
  return outcome_.valid() && outcome_.wait_for(Seconds(0)) != std::future_status::ready;
}

void ClusterTest::PausedJob::send(int signal) const {
  if (is_running()) kill(pid_, signal);
}

Outcome ClusterTest::PausedJob::finish() {
  fs::remove(mailbox_ / "pid");
  return outcome_.get();
}

testing::AssertionResult succeeded(const Outcome& outcome, std::string_view words) {
  return ended_with(outcome, 0, words);
}

testing::AssertionResult failed_with(const Outcome& outcome, ErrorCode code) {
  return ended_with(outcome, 1, "error " + std::string(to_string(code)) + ": ");
}

}  // namespace belay::test
