// clamr_mini with all levels on, under a seeded mix of every kind of fault.
//
// BELAY_STORM_FAULTS and BELAY_STORM_SEED set the size of the campaign and its first run.

#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "belay/inspect.hpp"
#include "belay/node_copies.hpp"
#include "node/node_job.hpp"
#include "support/launch.hpp"
#include "support/leaks.hpp"
#include "support/small_disk.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;
using Tally = std::map<std::string, int>;

constexpr int storm_steps = 120;
const std::vector<std::string> storm_problem{
    CLAMR_MINI, "-n", "40", "-l", "2", "-i", "0", "-t", std::to_string(storm_steps)};

int setting_or(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoi(text) : otherwise;
}

std::string word_after(const std::string& text, std::string_view words) {
  const std::size_t found = text.find(words);
  if (found == std::string::npos) return "";
  const std::size_t first = text.find_first_not_of(' ', found + words.size());
  return text.substr(first, text.find_first_of(" \n:;", first) - first);
}

/// One simulation, from its first launch until it ends.
class StormRun {
 public:
  StormRun(int seed, std::string digest, double launch_seconds, Tally& faults, Tally& events)
      : random_(seed),
        digest_(std::move(digest)),
        launch_seconds_(launch_seconds),
        faults_(faults),
        events_(events) {
    ranks_ = between(1, 5);
    flags_ = {"--resume",
              "--dir",
              checkpoints(),
              "--node-dir",
              nodes(),
              "-C",
              std::to_string(between(1, 4)),
              "-b",
              std::to_string(between(2, 4)),
              "--node-every",
              std::to_string(between(3, 8)),
              "-c",
              std::to_string(between(9, 25)),
              "--redundancy",
              one_of({"none", "partner", "2+1", "2+2", "3+1"}),
              "--ranks-per-node",
              one_of({"1", "1", "2"}),
              "--format",
              one_of({"mpiio", "mpiio", "hdf5"}),
              "--compress",
              one_of({"none", "lz4"})};
    environment_ = {"BELAY_DISK_KEEP=" + one_of({"1", "2", "3"}),
                    "BELAY_NODE_KEEP=" + one_of({"1", "2"}),
                    "BELAY_MEMORY_BUDGET=" + one_of({"0", "500K"}),
                    "BELAY_MEMORY_THINNING=" + one_of({"on", "off"})};
  }

  void run() {
    constexpr int launches_with_faults = 12;
    for (int launches = 0; !has_ended_ && !testing::Test::HasFailure(); ++launches) {
      ASSERT_LE(launches, launches_with_faults) << history_;
      const bool is_calm = launches == launches_with_faults;
      survey_nodes();
      if (!is_calm && launches > 0) harm_what_is_stored();
      !is_calm&& one_in(5) ? launch_supervised() : launch_once(is_calm);
    }
  }

 private:
  int between(int least, int most) {
    return least + static_cast<int>(random_() % (most - least + 1));
  }
  bool one_in(int count) { return between(1, count) == 1; }
  std::string one_of(const std::vector<std::string>& words) {
    return words[random_() % words.size()];
  }
  [[nodiscard]] fs::path checkpoints() const { return disk_.path() / "backups"; }
  [[nodiscard]] fs::path nodes() const { return ram_.path() / "nodes"; }
  void note(const std::string& kind, const std::string& details = "") {
    ++faults_[kind];
    history_ += fmt::format("* {} {}\n", kind, details);
  }

  // A copy that was written since the last harm is whole.
  void survey_nodes() {
    node_copy_.reset();
    for (const NodeRun& run : list_node_runs(nodes())) {
      const auto newest = std::ranges::find_if(run.copies, &NodeCopy::committed);
      if (newest != run.copies.end() && newest->info.id > harmed_id_) node_copy_ = *newest;
      for (const NodeCopy& copy : run.copies)
        newest_node_id_ = std::max(newest_node_id_, copy.info.id);
    }
  }

  void damage(const fs::path& file) {
    const std::uint64_t size = fs::file_size(file);
    if (size == 0) return;
    if (one_in(4)) return fs::resize_file(file, random_() % size);
    flip_byte(file, random_() % (one_in(3) ? std::min<std::uint64_t>(size, 256) : size));
  }

  void harm_what_is_stored() {
    std::set<int> harmed_nodes;
    for (int harms = between(0, 3); harms > 0; --harms) {
      const int node = between(0, ranks_ - 1);
      const fs::path folder = nodes() / fmt::format("node-{}", node);
      if (!fs::exists(folder) || files_under(folder).empty()) continue;
      harmed_nodes.insert(node);
      harmed_id_ = newest_node_id_;
      if (one_in(2)) {
        lose_node(nodes(), node);
        note("lost node", folder);
      } else {
        const auto files = files_under(folder);
        const fs::path& file = files[random_() % files.size()];
        damage(file);
        note("damaged node file", file);
      }
    }
    if (node_copy_ && std::ssize(harmed_nodes) > node_copy_->redundancy.parity) node_copy_.reset();
    if (const auto files = current_checkpoints();
        !files.empty() && one_in(files.size() > 1 ? 2 : 6)) {
      const fs::path& file = files[one_in(3) ? random_() % files.size() : 0].path;
      damage(file);
      note("damaged checkpoint", file);
      // HDF5 leaks the headers that it refuses.
      if (file.extension() == ".h5") environment_.emplace_back("LSAN_OPTIONS=detect_leaks=0");
    }
    if (one_in(4)) {
      ranks_ = 1 + ((ranks_ + between(0, 3)) % 5);
      note("change of rank count", std::to_string(ranks_));
    }
    if (node_copy_ && node_copy_->ranks != ranks_) node_copy_.reset();
  }

  [[nodiscard]] std::vector<ListedCheckpoint> current_checkpoints() const {
    const LeaksAllowed hdf5_leaks_the_headers_that_it_refuses;
    std::vector<ListedCheckpoint> files;
    if (fs::exists(checkpoints())) files = list_checkpoints(checkpoints());
    std::erase_if(files, [](const auto& file) { return file.state != CheckpointState::current; });
    return files;
  }

  /// The step that this launch must at least go on from, if anything can surely be recovered.
  [[nodiscard]] std::optional<std::int64_t> recoverable_step() const {
    const LeaksAllowed hdf5_leaks_the_headers_that_it_refuses;
    std::optional<SnapshotInfo> best;
    if (node_copy_) best = node_copy_->info;
    for (const ListedCheckpoint& file : current_checkpoints()) {
      bool is_sound = false;
      std::ignore =
          detail::attempt([&] { is_sound = CheckpointReader(file.path).verify().empty(); });
      if (is_sound && (!best || file.info.id > best->id)) best = file.info;
    }
    return best ? std::optional(best->step) : std::nullopt;
  }

  bool fill(const SmallDisk& disk, const char* kind) {
    if (!disk.mounted() || !one_in(8)) return false;
    const std::int64_t left = 4096L * between(0, 120);
    const int file = open((disk.path() / "ballast").c_str(), O_CREAT | O_WRONLY, 0600);
    posix_fallocate(file, 0, static_cast<std::int64_t>(fs::space(disk.path()).available) - left);
    close(file);
    history_ += fmt::format("* {} with {} bytes left\n", kind, left);
    return true;
  }

  // Each at a step of its own: a step that fails twice rightly changes the Courant number.
  std::vector<std::string> plan_injections(int from) {
    std::vector<std::string> flags;
    const auto inject = [&](const std::string& kind, int step) {
      flags.insert(flags.end(),
                   {"--inject", fmt::format("{}@{}:{}", kind, step, between(0, ranks_ - 1))});
    };
    int step = from;
    for (int left = between(0, 4); left > 0 && (step += between(2, 8)) <= storm_steps; --left) {
      if (one_in(3)) inject("snapshot", step);
      inject(one_of({"nan", "bitflip", "mass"}), step);
    }
    if (one_in(2)) inject("kill", step + between(1, 8));
    return flags;
  }

  void launch_once(bool is_calm) {
    const std::optional<std::int64_t> recoverable = recoverable_step();
    const bool had_checkpoints = !current_checkpoints().empty();
    std::vector<std::string> command;
    const bool is_timed = !is_calm && one_in(2);
    if (is_timed) {
      command = {"timeout", "--foreground", "-s", one_in(5) ? "TERM" : "KILL",
                 std::to_string(launch_seconds_ * (1 + (ranks_ / 4.0)) * between(20, 100) / 100)};
    }
    const auto add = [&](const auto& words) {
      command.insert(command.end(), words.begin(), words.end());
    };
    add(storm_problem);
    add(flags_);
    if (!is_calm) add(plan_injections(static_cast<int>(recoverable.value_or(0))));
    const bool is_disk_full = !is_calm && fill(disk_, "full disk");
    const bool is_node_full = !is_calm && fill(ram_, "full node storage");

    const Outcome outcome = launch(
        command, {.ranks = ranks_, .directory = folder_.path(), .environment = environment_});
    for (const SmallDisk* disk : {&disk_, &ram_}) fs::remove(disk->path() / "ballast");
    history_ +=
        fmt::format("$ {} mpiexec -n {} {}\n{}{}exit {}\n", fmt::join(environment_, " "), ranks_,
                    fmt::join(command, " "), outcome.out.substr(0, outcome.out.find("\n====")),
                    outcome.err, outcome.exit_code);
    SCOPED_TRACE(history_);
    count_what_struck(outcome);
    const auto prints = [&](std::string_view words) { return occurrences(outcome.out, words) > 0; };
    if (prints("restarted at step")) {
      EXPECT_GE(std::stoi(word_after(outcome.out, "restarted at step")), recoverable.value_or(0));
    } else if (prints("coarse cells") && (!is_timed || prints("fell:") || prints("digest"))) {
      EXPECT_FALSE(had_checkpoints || recoverable) << "it has started afresh";
    }
    const bool may_be_killed =
        is_timed || std::ranges::any_of(
                        command, [](const std::string& word) { return word.starts_with("kill@"); });
    judge_end(outcome, recoverable.has_value(), is_disk_full || is_node_full, may_be_killed);
  }

  // Each of its launches but the last meets a kill or a hang, and it may be killed itself.
  void launch_supervised() {
    const std::optional<std::int64_t> recoverable = recoverable_step();
    std::vector<std::string> faults;
    for (int step = static_cast<int>(recoverable.value_or(0)), left = between(1, 2); left > 0;
         --left) {
      faults.push_back(fmt::format("{}@{}:{}", one_in(4) ? "hang" : "kill", step += between(2, 30),
                                   between(0, ranks_ - 1)));
    }
    const std::string job = fmt::format(
        R"(faults=({} kill@999); exec "$@" --inject ${{faults[BELAY_LAUNCH - 1]:-kill@999}})",
        fmt::join(faults, " "));
    const bool is_timed = one_in(3);
    std::vector<std::string> command{
        "timeout",
        "--foreground",
        "-s",
        "KILL",
        std::to_string(is_timed ? launch_seconds_ * between(50, 300) / 100 : 0),
        BELAY_TOOL,
        "run",
        "--hang-after",
        std::to_string(2 + (5 * launch_seconds_)),
        "--attempts",
        "5",
        "--",
        "bash",
        "-c",
        job,
        "job",
        mpiexec(),
        "-n",
        std::to_string(ranks_),
        "env",
        fmt::format("LD_PRELOAD={}", polite_polling())};
    for (const auto& words : {storm_problem, flags_})
      command.insert(command.end(), words.begin(), words.end());
    const Outcome outcome =
        launch(command, {.directory = folder_.path(), .environment = environment_});
    history_ += fmt::format("$ {} {}\n{}{}exit {}\n", fmt::join(environment_, " "),
                            fmt::join(command, " "), outcome.out, outcome.err, outcome.exit_code);
    SCOPED_TRACE(history_);
    count_what_struck(outcome);
    for (const char* ending : {"died", "hung"}) {
      for (int number = 1; number <= 5; ++number)
        faults_[fmt::format("{} under belay run", ending)] +=
            occurrences(outcome.err, fmt::format("launch {} {}", number, ending));
    }
    if (outcome.exit_code == 128 + SIGKILL && is_timed) {
      note("killed supervisor");
      const Outcome waited =
          launch({"bash", "-c", "while compgen -G '.belay-run*'; do sleep 0.05; done"},
                 {.directory = folder_.path(), .timeout_seconds = 20});
      EXPECT_EQ(waited.exit_code, 0) << "its job lives on";
      return;
    }
    judge_end(outcome, recoverable.has_value(), false, true);
    EXPECT_TRUE(has_ended_) << "it has not seen the run to its end";
  }

  void count_what_struck(const Outcome& outcome) {
    faults_["bad step"] += occurrences(outcome.out, "fell:");
    faults_["damaged snapshot"] += occurrences(outcome.err, "skipping the memory snapshot");
    faults_["full disk"] += std::min(
        1, occurrences(outcome.err, "No space left") + occurrences(outcome.err, "no room"));
    events_["rollback from memory"] += occurrences(outcome.out, "from memory;");
    for (const char* level : {"node", "disk"}) {
      events_[fmt::format("rollback from {}", level)] +=
          occurrences(outcome.out, fmt::format("from {};", level));
      events_[fmt::format("restart from {}", level)] +=
          occurrences(outcome.out, fmt::format("from {}:", level));
    }
    events_["rebuild from redundancy"] += occurrences(outcome.err, "from the redundancy");
    ++events_["launch"];
  }

  void judge_end(const Outcome& outcome, bool was_recoverable, bool was_full, bool may_be_killed) {
    const std::string digest = word_after(outcome.out, "  digest");
    const auto says = [&](std::string_view words) {
      return outcome.err.find(words) != std::string::npos;
    };
    const std::string all = outcome.out + outcome.err;
    for (const char* crash : {"Segmentation", "Bus error", "terminate called", "Sanitizer"}) {
      EXPECT_EQ(occurrences(all, crash), 0) << crash;
    }
    // UCX aborts a rank that reaches into the memory of one that has been killed.
    const bool has_lost_a_peer = may_be_killed && (occurrences(all, "-1: No such process") > 0 ||
                                                   occurrences(all, "connect to remote FIFO") > 0);
    EXPECT_TRUE(has_lost_a_peer || occurrences(all, "Abort") == 0) << "it has aborted";
    EXPECT_LT(outcome.seconds, 100) << "it has hung";
    if (outcome.out.find("finished at") != std::string::npos && !digest.empty()) {
      EXPECT_EQ(digest, digest_);
      end("ended with the clean digest");
    } else if (outcome.out.find("stopped for the") != std::string::npos) {
      note("stop signal");
    } else if (says("no older checkpoint is sound")) {
      EXPECT_FALSE(was_recoverable);
      end("ended with a clear error, with nothing sound left");
    } else if (was_full && outcome.exit_code == 1 && (says("No space left") || says("no room"))) {
      ++events_["launch refused for want of space"];
    } else {
      // MPICH's launcher makes up the status 1 if it sees a rank go before it has reaped it.
      const bool has_refused = (outcome.exit_code == 1 || outcome.exit_code == 2) &&
                               occurrences(outcome.out, "BAD TERMINATION") == 0;
      EXPECT_TRUE(may_be_killed && !has_refused) << "an unexplained end";
      note("kill");
    }
  }

  void end(const std::string& how) {
    has_ended_ = true;
    ++events_[how];
  }

  std::mt19937_64 random_;
  std::string digest_;
  double launch_seconds_;
  Tally& faults_;
  Tally& events_;

  TempDir folder_;
  SmallDisk disk_{folder_ / "disk", 32};
  SmallDisk ram_{folder_ / "ram", 32};
  int ranks_ = 1;
  std::vector<std::string> flags_;
  std::vector<std::string> environment_;
  std::optional<NodeCopy> node_copy_;  // If it must be recoverable.
  std::uint64_t newest_node_id_ = 0;
  std::uint64_t harmed_id_ = 0;
  std::string history_;
  bool has_ended_ = false;
};

TEST(Storm, EveryRunEndsWithTheCleanDigestOrAClearError) {
  const TempDir folder;
  const Outcome clean = launch(storm_problem, {.ranks = 2, .directory = folder.path()});
  const std::string digest = word_after(clean.out, "  digest");
  ASSERT_EQ(digest.size(), 32U) << clean.err;
  if (!SmallDisk(folder / "probe", 1).mounted())
    fmt::print("no tmpfs can be mounted, so no disk gets full\n");

  Tally faults;
  Tally events;
  const auto total = [&] {
    return std::accumulate(faults.begin(), faults.end(), 0,
                           [](int sum, const auto& kind) { return sum + kind.second; });
  };
  const int wanted = setting_or("BELAY_STORM_FAULTS", 50);
  for (int seed = setting_or("BELAY_STORM_SEED", 1); total() < wanted && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("BELAY_STORM_SEED={}", seed));
    StormRun(seed, digest, clean.seconds, faults, events).run();
  }
  fmt::print("{} faults struck: {}\n{}\n", total(), faults, events);
}

}  // namespace
}  // namespace belay::test
