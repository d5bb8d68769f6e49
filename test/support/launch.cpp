#include "support/launch.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>

#include "support/support.hpp"

namespace belay::test {
namespace {

// Open MPI's launcher adds a notice between two rules when a rank fails, and cannot be told not to.
std::string without_launcher_notice(std::string text) {
  const std::string rule = std::string(74, '-') + '\n';
  const std::size_t begin = text.find(rule + "prterun ");
  if (begin == std::string::npos) return text;
  const std::size_t last_rule = text.find(rule, begin + rule.size());
  if (last_rule != std::string::npos) text.erase(begin, last_rule + rule.size() - begin);
  return text;
}

}  // namespace

Outcome launch(const std::vector<std::string>& command, const Launch& how) {
  std::vector<std::string> words{"timeout", "-k", "5", std::to_string(how.timeout_seconds), "env"};
  if (!how.directory.empty()) words.push_back("--chdir=" + how.directory.string());
  words.insert(words.end(), how.environment.begin(), how.environment.end());
  if (how.ranks > 0) {
    words.insert(words.end(), {BELAY_MPIEXEC, "-n", std::to_string(how.ranks)});
    if (how.ranks > 1) words.insert(words.end(), {"env", "LD_PRELOAD=" BELAY_PRELOAD});
  }
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  const TempDir output;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, 1, (output / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, 2, (output / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  const auto start = std::chrono::steady_clock::now();
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  int status = 0;
  if (error != 0 || waitpid(child, &status, 0) != child) {
    ADD_FAILURE() << "cannot run " << command.front();
    return {-1, "", ""};
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          read_file(output / "out"), without_launcher_notice(read_file(output / "err")),
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
}

const char* mpiexec() { return BELAY_MPIEXEC; }
const char* polite_polling() { return BELAY_PRELOAD; }

int occurrences(const std::string& text, std::string_view part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace belay::test
