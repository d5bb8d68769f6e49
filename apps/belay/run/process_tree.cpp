#include "run/process_tree.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <fstream>
#include <sstream>
#include <system_error>

namespace belay::tool {
namespace {

constexpr int end_request = SIGUSR2;
// What is left when the command exits may be about to follow it.
constexpr double seconds_to_follow = 0.1;
// A launcher needs SIGTERM, and a moment, to end its ranks on other hosts.
constexpr double seconds_to_clean_up = 2;
// A process that is stuck in a dead file system dies only when that answers.
constexpr double seconds_to_die = 10;

sigset_t set_of(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

// A job under nohup is meant to outlive its terminal.
sigset_t held_signals() {
  sigset_t set = set_of({SIGCHLD, SIGTERM, SIGUSR1, SIGINT});
  struct sigaction action{};
  sigaction(SIGHUP, nullptr, &action);
  if (action.sa_handler != SIG_IGN) sigaddset(&set, SIGHUP);
  return set;
}

int wait_for(const sigset_t& signals, double seconds) {
  const auto whole = static_cast<time_t>(seconds);
  const timespec limit{whole, static_cast<long>(1e9 * (seconds - static_cast<double>(whole)))};
  return sigtimedwait(&signals, nullptr, &limit);
}

int code_of(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status); }

// Only children, since their ids cannot pass to others until we have reaped them.
void signal_children(int signal, pid_t but_group) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    pid_t pid = 0;
    if (!(std::istringstream(entry.path().filename()) >> pid)) continue;
    std::string stat;
    std::getline(std::ifstream(entry.path() / "stat"), stat, '\0');
    char state = 0;
    pid_t parent = 0;
    pid_t group = 0;
    std::istringstream(stat.substr(stat.rfind(')') + 1)) >> state >> parent >> group;
    if (parent == getpid() && group != but_group) kill(pid, signal);
  }
}

class Keeper {
 public:
  explicit Keeper(pid_t command) : command_(command) {}

  int run() {
    // The command is not reaped yet, so that its group's id stays its own.
    bool is_asked = false;
    while (!is_asked && !has_command_exited())
      is_asked = wait_for(set_of({SIGCHLD, end_request}), 1) == end_request;
    if (!is_asked && are_gone_within(seconds_to_follow)) return code_;
    if (!has_reaped_command_) kill(-command_, SIGTERM);
    signal_children(SIGTERM, has_reaped_command_ ? 0 : command_);
    if (are_gone_within(seconds_to_clean_up)) return code_;
    // The children of each that dies become ours.
    for (const double until = now() + seconds_to_die; now() < until;) {
      signal_children(SIGKILL, 0);
      if (are_gone_within(0.01)) break;
    }
    return code_;
  }

 private:
  // Reaps the orphans that have ended meanwhile.
  [[nodiscard]] bool has_command_exited() const {
    for (;;) {
      siginfo_t ended{};
      if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == command_)
        return true;
      if (ended.si_pid == 0) return false;
      waitpid(ended.si_pid, nullptr, 0);
    }
  }

  bool are_gone_within(double seconds) {
    for (const double until = now() + seconds;;) {
      int status = 0;
      const pid_t ended = waitpid(-1, &status, WNOHANG);
      if (ended < 0) return true;
      if (ended == command_) {
        code_ = code_of(status);
        has_reaped_command_ = true;
      }
      if (ended > 0) continue;
      const double left = until - now();
      if (left <= 0) return false;
      wait_for(set_of({SIGCHLD}), left);
    }
  }

  pid_t command_;
  bool has_reaped_command_ = false;
  int code_ = 128 + SIGKILL;
};

[[noreturn]] void exit_with_errno(int report) {
  const int number = errno;
  std::ignore = write(report, &number, sizeof number);
  _exit(127);
}

[[noreturn]] void become(Words command, const Environment& extra, int output, int report) {
  // A session of its own keeps the terminal's and the batch system's signals from the launcher.
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const sigset_t none = set_of({});
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const auto& [name, value] : extra) setenv(name.c_str(), value.c_str(), 1);
  dup2(output, STDOUT_FILENO);
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments.front(), arguments.data());
  exit_with_errno(report);
}

[[noreturn]] void keep(pid_t owner, const Words& command, const Environment& extra, int output,
                       const std::filesystem::path& litter, int report) {
  setsid();
  prctl(PR_SET_NAME, "belay-keeper");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, end_request);
  if (getppid() != owner) _exit(exit_failed);
  const pid_t child = fork();
  if (child < 0) exit_with_errno(report);
  if (child == 0) become(command, extra, output, report);
  close(report);
  const int status = Keeper(child).run();
  std::error_code ignored;
  if (getppid() != owner && !litter.empty()) remove_all(litter, ignored);
  _exit(status);
}

}  // namespace

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void hold_signals() {
  std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, there would be no exit codes.
  sigset_t held = held_signals();
  sigaddset(&held, end_request);
  sigaddset(&held, SIGPIPE);
  sigprocmask(SIG_BLOCK, &held, nullptr);
}

int next_signal(double seconds) {
  const int signal = wait_for(held_signals(), seconds);
  return signal < 0 || signal == SIGCHLD ? 0 : signal;
}

ProcessTree::ProcessTree(const Words& command, const Environment& extra, int output,
                         const std::filesystem::path& litter) {
  const auto refuse = [&](int number) {
    throw std::system_error(number, std::generic_category(),
                            "cannot run '" + command.front() + "'");
  };
  std::array<int, 2> report{};
  if (pipe2(report.data(), O_CLOEXEC) != 0) refuse(errno);
  const pid_t owner = getpid();
  keeper_ = fork();
  if (keeper_ == 0) keep(owner, command, extra, output, litter, report[1]);
  int number = keeper_ < 0 ? errno : 0;
  close(report[1]);
  std::ignore = read(report[0], &number, sizeof number);
  close(report[0]);
  if (number == 0) return;
  if (keeper_ > 0) reap(0);
  refuse(number);
}

void ProcessTree::reap(int flags) {
  int status = 0;
  if (!status_ && waitpid(keeper_, &status, flags) == keeper_) status_ = code_of(status);
}

std::optional<int> ProcessTree::status() {
  reap(WNOHANG);
  return status_;
}

int ProcessTree::end() {
  if (!status_) kill(keeper_, end_request);
  reap(0);
  return status_.value_or(exit_failed);
}

}  // namespace belay::tool
