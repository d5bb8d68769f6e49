#include <mpi.h>
#include <unistd.h>

#include <belay/configure.hpp>
#include <belay/error.hpp>
#include <cstdio>
#include <cstdlib>

#include "run/console.hpp"
#include "run/options.hpp"
#include "run/simulation.hpp"

namespace clamr {
namespace {

enum ExitCode { done = 0, failed = 1, bad_usage = 2, stopped = 75 };

void protect_inputs(const Team& team, const Settings& settings, const std::string& output_flag,
                    const std::filesystem::path& output) {
  const auto protect = [&](const char* flag, const std::filesystem::path& input) {
    std::error_code ignored;
    const int same = std::filesystem::equivalent(output, input, ignored);
    if (team.gather(same).front() == 0) return;
    throw UsageError(output_flag + " would overwrite " + flag);
  };
  protect("--initial-state", settings.initial_state);
  protect("-R", settings.restart);
  protect("--config", settings.config);
}

ExitCode run(const Team& team, int argc, char** argv) {
  const Console console(team);
  try {
    const auto [settings, text] = parse_command_line(argc, argv, team.size());
    if (!text.empty()) {
      console.print(text);
      return done;
    }
    if (settings.print_options) {
      console.print(to_string(options_in_force(team, settings)));
      return done;
    }
    const std::filesystem::path& report_path = settings.report;
    if (!settings.trace.empty()) protect_inputs(team, settings, "--trace", settings.trace);
    if (!report_path.empty()) {
      protect_inputs(team, settings, "--report", report_path);
      team.on_root([&] { require_writable_report(report_path); });
    }
    const Report report = simulate(team, settings);
    if (report.error) console.warn(*report.error);
    if (!report_path.empty()) team.on_root([&] { write_report(report_path, report); });
    if (report.error) return failed;
    return report.stop_reason ? stopped : done;
  } catch (const UsageError& error) {
    console.warn(std::string(error.what()) + " (see --help)");
    return bad_usage;
  } catch (const belay::Error& error) {
    console.warn(error.what());
    return failed;
  }
}

// Once MPICH's mpiexec has passed on a signal, it reports 0 for each rank that it has not reaped by
// the time that their output ends. A child keeps the output open until this process has gone.
void keep_exit_code_visible() {
  if (std::getenv("MPI_LOCALRANKID") == nullptr) return;  // Another launcher, or none.
  const pid_t parent = getpid();
  if (fork() != 0) return;
  constexpr int most_milliseconds = 5000;
  for (int waited = 0; waited < most_milliseconds && getppid() == parent; ++waited) usleep(1000);
  // The end of standard output, of which there are copies, wakes mpiexec to look for ranks to reap.
  constexpr int descriptors = 1024;
  for (int descriptor = 0; descriptor < descriptors; ++descriptor) {
    if (descriptor != STDERR_FILENO) close(descriptor);
  }
  usleep(100'000);
  _exit(0);
}

}  // namespace
}  // namespace clamr

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  int code = clamr::failed;
  try {
    code = clamr::run(clamr::Team(MPI_COMM_WORLD), argc, argv);
  } catch (const std::exception& error) {
    // Only this rank knows, so the others would wait for ever.
    std::fprintf(stderr, "clamr_mini: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, clamr::failed);
  }
  MPI_Finalize();
  if (code != clamr::done) clamr::keep_exit_code_visible();
  return code;
}
