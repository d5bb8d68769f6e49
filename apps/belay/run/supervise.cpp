// belay run: decides when to launch, when to end a launch, and when to leave it at that.

#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>
#include <sstream>

#include "output.hpp"
#include "run/account.hpp"
#include "run/slurm.hpp"

namespace belay::tool {
namespace {

using Verdict = Standing::Verdict;

constexpr double least_learnt_limit = 60;
constexpr double limit_per_longest_gap = 10;
constexpr double beats_per_limit = 4;
constexpr double longest_period = 60;
constexpr double seconds_to_ask_slurm = 60;

std::string ending_of_command(int status) {
  if (status <= 128) return fmt::format("the command exited with {}", status);
  return fmt::format("the command was ended by signal {}", status - 128);
}

// For a command that has ended by itself.
void judge(LaunchRecord& launch) {
  const std::optional<Standing>& said = launch.standing;
  const Verdict verdict = said ? said->verdict : Verdict::left;
  const std::string error = said ? said->error : "";
  if (verdict == Verdict::gave_up) {
    launch.ending = Ending::gave_up;
    launch.cause = error.empty() ? "the program closed belay in a bad state" : error;
  } else if (verdict == Verdict::stopped ||
             (verdict == Verdict::left && launch.status == exit_stopped)) {
    launch.ending = Ending::stopped;
  } else if (verdict != Verdict::running && launch.status == 0 && error.empty()) {
    launch.ending = Ending::completed;
    if (!said) launch.cause = "the command never opened belay";
  } else if (verdict == Verdict::completed) {
    launch.ending = Ending::gave_up;
    launch.cause = "the run is complete, but then " + ending_of_command(launch.status);
  } else {
    launch.cause = error.empty() ? ending_of_command(launch.status) : error;
    if (!said) launch.cause += " before it opened belay";
  }
}

class Supervisor {
 public:
  Supervisor(const RunFlags& flags, bool json)
      : flags_(flags), output_(json ? STDERR_FILENO : STDOUT_FILENO) {}

  Account run() {
    try {
      do {
        account_.launches.push_back(launch());
      } while (prepares_relaunch());
    } catch (const std::system_error& error) {
      conclude(Ending::gave_up, error.what());
    }
    if (account_.ending != Ending::completed && interrupts_ < 2) flush();
    account_.seconds = age();
    return account_;
  }

 private:
  [[nodiscard]] double age() const { return now() - began_; }

  void wait(double seconds) {
    const int signal = next_signal(seconds);
    if (signal == 0) return;
    if (signal == SIGINT) ++interrupts_;
    if (std::exchange(is_stopping_, true)) return;
    say(fmt::format("stopping at the next good step, for SIG{}", sigabbrev_np(signal)));
  }

  // Until a step has been seen, nothing tells a long start from a hang.
  [[nodiscard]] double hang_limit(const std::optional<Standing>& said) const {
    if (flags_.hang_after > 0) return flags_.hang_after;
    if (!has_seen_steps_ || (said && !said->is_open)) return HUGE_VAL;
    return std::max(least_limit_, limit_per_longest_gap * longest_gap_);
  }

  [[nodiscard]] double period() const {
    return std::min(flags_.hang_after > 0 ? flags_.hang_after : least_limit_,
                    longest_period * beats_per_limit) /
           beats_per_limit;
  }

  [[nodiscard]] Environment environment(const LaunchWatch* watch = nullptr) const {
    Environment variables = allocation_.environment();
    variables["BELAY_LAUNCH"] = std::to_string(account_.launches.size() + 1);
    if (watch != nullptr) variables["BELAY_SUPERVISOR"] = watch->folder();
    return variables;
  }

  void look(LaunchWatch& watch, LaunchRecord& launch) {
    if (watch.look())
      longest_gap_ = std::max(longest_gap_, age() - std::exchange(launch.last_progress, age()));
    const std::int64_t stored = launch.standing ? launch.standing->stored : -1;
    launch.standing = watch.standing();
    if (!launch.standing) return;
    const Standing& said = *launch.standing;
    if (!said.node.empty() && !said.disk.empty()) folders_ = said;
    if (said.first >= 0 && !launch.first_step_at)
      launch.stored_at = *(launch.first_step_at = age());
    if (said.stored > stored) launch.stored_at = age();
    has_seen_steps_ = has_seen_steps_ || said.calls > 2 || said.step > said.first;
  }

  // Why a launch that is to stop will not end by itself.
  [[nodiscard]] std::optional<std::string> refusal_to_stop(
      const std::optional<Standing>& said) const {
    if (interrupts_ > 1) return "interrupted twice";
    if (!said || !said->is_open) return std::nullopt;
    if (said->verdict == Verdict::stopped && !said->heeds_stops)
      return fmt::format(
          "the program never asks for stop_reason(), so it was ended once step {} was on disk",
          said->stopped_at);
    if (!is_stopping_ || said->verdict != Verdict::running || said->first < 0) return std::nullopt;
    if (said->disk.empty()) return "it has no disk.directory to save to";
    if (said->stopped_at < 0 || said->step <= said->stopped_at) return std::nullopt;
    return fmt::format("the program went on, so it was ended with step {} on disk",
                       said->stopped_at);
  }

  LaunchRecord launch() {
    LaunchWatch watch(flags_.work_dir, started_, period());
    LaunchRecord launch;
    launch.began = launch.last_progress = launch.stored_at = age();
    ProcessTree job(flags_.command, environment(&watch), output_, watch.folder());
    for (bool has_asked = false; !job.status();) {
      wait(std::clamp((age() - launch.began) / 20, 0.01, std::min(period(), 1.0) + 0.01));
      has_asked = has_asked || (is_stopping_ && watch.ask_to_stop());
      look(watch, launch);
      const std::optional<Standing>& said = launch.standing;
      if (const auto refusal = refusal_to_stop(said)) {
        launch.ending = Ending::stopped;
        launch.cause = *refusal;
      } else if (const double limit = hang_limit(said); age() - launch.last_progress > limit) {
        launch.ending = Ending::hung;
        launch.cause = fmt::format("no progress for {:.3g} s, {}", limit,
                                   !said              ? "before the command opened belay"
                                   : said->is_in_call ? "with rank 0 in a call to belay"
                                                      : "with rank 0 outside belay");
        least_limit_ = 2 * limit;  // In case it was only slow.
      } else {
        continue;
      }
      break;
    }
    const bool is_ended_by_us = !job.status();
    launch.status = job.end();
    launch.ended = age();
    // What the job says while it is being ended is no verdict on the run.
    if (!is_ended_by_us) look(watch, launch);
    const bool had_a_verdict = launch.standing && launch.standing->verdict != Verdict::running &&
                               launch.standing->verdict != Verdict::left;
    if (!is_ended_by_us || (launch.ending == Ending::hung && had_a_verdict)) {
      launch.ending = Ending::died;
      launch.cause.clear();
      judge(launch);
    }
    return launch;
  }

  bool conclude(Ending ending, std::string cause) {
    account_.ending = ending;
    account_.cause = std::move(cause);
    return false;
  }

  // Only what a relaunch can find counts. The next launch may be the first to show it.
  void count_progress(const LaunchRecord& launch) {
    ++fruitless_;
    if (!launch.standing || launch.standing->first < 0) return;
    const Standing& said = *launch.standing;
    if (furthest_ && said.first > *furthest_) fruitless_ = 1;
    furthest_ = std::max(furthest_.value_or(0), said.first);
    if (said.stored <= *furthest_) return;
    furthest_ = said.stored;
    fruitless_ = 0;
  }

  bool prepares_relaunch() {
    const LaunchRecord& last = account_.launches.back();
    if (last.ending < Ending::died) return conclude(last.ending, last.cause);
    count_progress(last);
    wait(0);
    if (is_stopping_) return conclude(Ending::stopped, "it " + describe(last));
    note_lost_nodes();
    if (std::ssize(account_.launches) == flags_.launches)
      return conclude(Ending::gave_up, "--launches allows no more, and the last " + describe(last));
    if (fruitless_ >= flags_.attempts) {
      return conclude(
          Ending::gave_up,
          fmt::format("{} got no further, and the last {}",
                      counted(fruitless_, "launch", "launches in a row"), describe(last)));
    }
    say(fmt::format("launch {} {}; launching again", account_.launches.size(), describe(last)));
    if (!flags_.between.empty()) {
      const int status = run_to_end(flags_.between, output_, HUGE_VAL);
      if (is_stopping_) return conclude(Ending::stopped, "between two launches");
      if (status != 0)
        return conclude(Ending::gave_up, "--between failed: " + ending_of_command(status));
      note_lost_nodes();
    }
    if (!allocation_.has_nodes_left()) return conclude(Ending::gave_up, "all nodes are down");
    if (std::exchange(has_lost_nodes_, false)) flush();
    return true;
  }

  void note_lost_nodes() {
    // A node may be silent just because it is busy ending the job, so it gets one more chance.
    const bool has_begun = account_.launches.back().first_step_at.has_value();
    const Words lost = allocation_.find_lost_nodes(
        [this](const Words& command) { return output_of(command); }, !has_begun);
    if (lost.empty()) return;
    say(fmt::format("leaving out {}, which Slurm reports down", fmt::join(lost, ", ")));
    has_lost_nodes_ = true;
    fruitless_ = 0;  // The next launch will differ.
  }

  int run_to_end(const Words& command, int output, double limit) {
    ProcessTree tree(command, environment(), output);
    for (const double until = now() + limit; !tree.status() && now() < until && !is_stopping_;)
      wait(1);
    return tree.end();
  }

  std::optional<std::string> output_of(const Words& command) {
    const std::unique_ptr<FILE, int (*)(FILE*)> file(
        fdopen(memfd_create("output", MFD_CLOEXEC), "r"), std::fclose);
    try {
      if (!file || run_to_end(command, fileno(file.get()), seconds_to_ask_slurm) != 0)
        return std::nullopt;
    } catch (const std::system_error& error) {
      say(error.what());
      return std::nullopt;
    }
    std::ostringstream text;
    text << std::ifstream(fmt::format("/proc/self/fd/{}", fileno(file.get()))).rdbuf();
    return text.str();
  }

  void flush() {
    if (!flags_.flushes && flags_.flush_with.empty()) return;
    if (!folders_)
      return say(
          "nothing is flushed, since the job did not have both node copies and a disk.directory");
    Words command =
        flags_.flush_with.empty() ? allocation_.launcher_of_one_per_node() : flags_.flush_with;
    command.insert(command.end(), {std::filesystem::read_symlink("/proc/self/exe"), "flush",
                                   folders_->node.parent_path().parent_path(), folders_->disk,
                                   "--run", folders_->node.filename()});
    try {
      const double limit = std::max(flags_.hang_after, least_limit_);
      LaunchWatch watch(flags_.work_dir, started_, period());
      ProcessTree tree(command, environment(&watch), STDERR_FILENO, watch.folder());
      for (double progress = now(); !tree.status() && now() - progress < limit && interrupts_ < 2;
           wait(1)) {
        if (watch.look()) progress = now();
      }
      if (tree.end() != 0) say("the flush has failed or hung");
    } catch (const std::system_error& error) {
      say(error.what());
    }
  }

  const RunFlags& flags_;
  int output_;
  double began_ = now();
  std::int64_t started_ = std::chrono::duration_cast<std::chrono::milliseconds>(
                              std::chrono::system_clock::now().time_since_epoch())
                              .count();
  Account account_;
  Allocation allocation_;
  std::optional<Standing> folders_;  // Of the last launch that named both.
  std::optional<std::int64_t> furthest_;
  int fruitless_ = 0;
  bool has_lost_nodes_ = false;
  bool has_seen_steps_ = false;
  double longest_gap_ = 0;
  double least_limit_ = least_learnt_limit;
  bool is_stopping_ = false;
  int interrupts_ = 0;
};

}  // namespace

int supervise(const RunFlags& flags, bool json) {
  if (flags.command.empty())
    throw UsageError("name the job after --, as in: belay run -- mpiexec -n 4 ./solver");
  hold_signals();
  const Account account = Supervisor(flags, json).run();
  print(account, json);
  if (account.ending == Ending::completed) return exit_done;
  return account.ending == Ending::stopped ? exit_stopped : exit_failed;
}

}  // namespace belay::tool
