#include <CLI/CLI.hpp>
#include <cerrno>
#include <climits>
#include <cmath>
#include <cstdio>
#include <iomanip>
#include <sstream>
#include <system_error>

#include "belay/configure.hpp"
#include "belay/error.hpp"
#include "commands.hpp"

using namespace belay::tool;

namespace {

double seconds_in(const std::string& text) {
  belay::Options options;
  try {
    belay::set_option(options, "stop.wall_time", text);
  } catch (const belay::Error&) {
    throw UsageError("--hang-after takes a time such as 90s or 10min, or none, and not '" + text +
                     "'");
  }
  return options.stop.wall_time.count() > 0 ? options.stop.wall_time.count() : HUGE_VAL;
}

void add_run_flags(CLI::App& run, RunFlags& flags) {
  const auto add_command = [&](const char* name, Words& words, const char* help) {
    return run
        .add_option_function<std::string>(
            name,
            [&words](const std::string& text) {
              std::istringstream in(text);
              for (std::string word; in >> std::quoted(word);) words.push_back(word);
            },
            help)
        ->type_name("WORDS");
  };
  run.footer("The job follows --, as in: belay run --hang-after 10min -- mpiexec -n 64 ./solver");
  run.add_option("--launches", flags.launches, "The most launches (as many as get further)")
      ->check(CLI::Range(1, INT_MAX));
  run.add_option("--attempts", flags.attempts, "The most launches in a row that get no further (3)")
      ->check(CLI::Range(1, INT_MAX));
  run.add_option_function<std::string>(
         "--hang-after", [&](const std::string& text) { flags.hang_after = seconds_in(text); },
         "End a launch that makes no progress for this long (learnt from its steps)")
      ->type_name("TIME");
  add_command("--between", flags.between, "Run this before each relaunch, and give up if it fails");
  run.add_flag("--flush", flags.flushes,
               "Flush the node copies before the job ends unfinished or loses nodes");
  add_command("--flush-with", flags.flush_with,
              "The same, under this launcher of one process per host");
  run.add_option("--work-dir", flags.work_dir,
                 "A folder that all nodes can write to, for the heartbeat (this one)");
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app(
      "Looks into belay's checkpoints, and keeps jobs running. Exits with 1 on damage, a "
      "difference or a failure.",
      "belay");
  app.set_version_flag("--version", BELAY_VERSION);
  app.require_subcommand(0, 1);
  app.fallthrough();
  bool json = false;
  app.add_flag("--json", json, "Print JSON");

  std::string first;
  std::string second;
  std::function<int()> run;
  const auto command = [&](const char* name, const char* argument, const char* help,
                           const std::function<int()>& body) {
    CLI::App* sub = app.add_subcommand(name, help)->callback([&run, body] { run = body; });
    sub->add_option(argument, first)->required();
    return sub;
  };
  command("list", "DIR", "Checkpoints, with step, size, ranks and state",
          [&] { return list(first, json); });
  bool lists_patches = false;
  command("show", "FILE", "Arrays, with type, shape, distribution, range and MD5",
          [&] { return lists_patches ? show_patches(first, json) : show(first, json); })
      ->add_flag("--patches,--boxes", lists_patches,
                 "List the keys of patches and the boxes of fields instead");
  command("verify", "PATH", "Check every byte of a file or a folder",
          [&] { return verify(first, json); });
  command("diff", "A", "The first and the largest difference per array",
          [&] { return diff(first, second, json); })
      ->add_option("B", second)
      ->required();

  ConvertFlags flags;
  CLI::App* converting =
      command("convert", "IN", "Write a checkpoint again, as .belay, .h5 or .gio",
              [&] { return convert(first, second, flags, json); });
  converting->add_option("OUT", second)->required();
  converting->add_option("--compress", flags.compress, "none, lz4 or zstd (as IN)");
  converting->add_flag("--md5", flags.md5, "Store each array's MD5 (if IN has them)");
  converting->add_option("--subfiles", flags.subfiles, "Split a .belay file over this many files");
  converting->add_flag("--accept-edits", flags.accept_edits,
                       "Take values of an HDF5 file that were changed on purpose");
  converting->add_flag("-f,--force", flags.force, "Replace OUT if it exists");

  bool dry_run = false;
  CLI::App* cleaning =
      app.add_subcommand("clean", "Remove the node copies that dead runs left on this host")
          ->callback([&] { run = [&] { return clean(first, second, dry_run, json); }; });
  cleaning->add_option("DIR", first, "The node directory (the default one)");
  cleaning->add_option("--run", second, "Only this run, named as belay list does");
  cleaning->add_flag("-n,--dry-run", dry_run, "Only say what would be removed");

  std::string run_name;
  CLI::App* flushing =
      command("flush", "NODE_DIR", "Write the newest recoverable node copy as a checkpoint",
              [&] { return flush(first, second, run_name, json); });
  flushing->add_option("OUT_DIR", second)->required();
  flushing->add_option("--run", run_name, "Which run, named as belay list does");

  RunFlags job;
  add_run_flags(
      *app.add_subcommand("run", "Launch a job until it completes (0), stops (75) or gives up (1)")
           ->callback([&] { run = [&] { return supervise(job, json); }; }),
      job);
  // All that follows -- is the job's, whatever it looks like.
  char** const rule = std::find(argv, argv + argc, std::string_view("--"));
  if (rule != argv + argc && std::find(argv, rule, std::string_view("run")) != rule) {
    job.command.assign(rule + 1, argv + argc);
    argc = static_cast<int>(rule - argv);
  }

  try {
    app.parse(argc, argv);
    if (!run) throw UsageError("name a command: see belay --help");
    const int code = run();
    if (std::fflush(stdout) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot write the output");
    }
    return code;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    print_error(UsageError(std::string(error.what()) + "; see belay --help"), json);
    return exit_usage;
  } catch (const UsageError& error) {
    print_error(error, json);
    return exit_usage;
  } catch (const std::exception& error) {
    print_error(error, json && std::ferror(stdout) == 0);
    return exit_failed;
  }
}
