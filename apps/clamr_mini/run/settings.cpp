#include "run/settings.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <belay/configure.hpp>
#include <belay/error.hpp>
#include <belay/limits.hpp>
#include <charconv>
#include <limits>
#include <map>

namespace clamr {
namespace {

constexpr double largest = std::numeric_limits<double>::max();
constexpr double least_positive = std::numeric_limits<double>::min();
constexpr int max_snapshot_depth = 100'000;

// CLI11's own conversions would take "010" as eight, "" as zero and "nan" as in range.
template <class T>
T number(std::string_view what, std::string_view text, T low, T high) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && end == text.data() + text.size() && value >= low && value <= high) {
    return value;
  }
  std::string wanted = low > 0 ? "a finite number above 0" : "a finite number, 0 or more";
  if (std::is_integral_v<T>) wanted = fmt::format("a whole number from {} to {}", low, high);
  throw UsageError(fmt::format("{} must be {}, not '{}'", what, wanted, text));
}

template <class T>
T choice(std::string_view what, const std::string& text, const std::map<std::string, T>& choices) {
  if (const auto found = choices.find(text); found != choices.end()) return found->second;
  std::string names;
  for (const auto& [name, value] : choices) names += (names.empty() ? "" : ", ") + name;
  throw UsageError(fmt::format("{} must be one of {}, not '{}'", what, names, text));
}

Injection injection(const std::string& text, int ranks) {
  const std::size_t at = text.find('@');
  if (at == std::string::npos) {
    throw UsageError(fmt::format("--inject takes KIND@STEP[:RANK], not '{}'", text));
  }
  const std::size_t colon = text.find(':', at);
  using Kind = Injection::Kind;
  Injection result;
  result.kind = choice<Kind>("the kind of --inject", text.substr(0, at),
                             {{"nan", Kind::nan},
                              {"bitflip", Kind::bitflip},
                              {"mass", Kind::mass},
                              {"snapshot", Kind::snapshot},
                              {"kill", Kind::kill},
                              {"hang", Kind::hang}});
  result.step = number<std::int64_t>("the step of --inject", text.substr(at + 1, colon - at - 1), 0,
                                     belay::limits::step);
  if (colon != std::string::npos) {
    result.rank = number("the rank of --inject", text.substr(colon + 1), 0, ranks - 1);
  }
  return result;
}

class Flags {
 public:
  using Keys = std::vector<std::string>;

  Flags(CLI::App& app, Settings& into) : app_(app), into_(into) {}

  void begin_group(std::string name) { group_ = std::move(name); }

  CLI::Option* add(const std::string& flag, const std::string& value, const std::string& help,
                   const std::function<void(const std::string&)>& take) {
    const auto take_each = [take](const CLI::results_t& texts) {
      for (const std::string& text : texts) take(text);
      return true;
    };
    return app_.add_option(flag, take_each, help)->type_name(value)->group(group_)->take_all();
  }
  template <class T, class Target>
  CLI::Option* add_number(const std::string& flag, const std::string& value, Target& target, T low,
                          T high, const std::string& help) {
    return add(flag, value, help,
               [=, &target](const std::string& text) { target = number(flag, text, low, high); });
  }
  CLI::Option* add_steps(const std::string& flag, auto& target, const std::string& help) {
    return add_number<std::int64_t>(flag, "STEPS", target, 0, belay::limits::step, help);
  }
  CLI::Option* add_path(const std::string& flag, const std::string& value,
                        std::filesystem::path& target, const std::string& help) {
    return add(flag, value, help, [=, &target](const std::string& text) {
      if (text.empty()) throw UsageError(flag + " needs a path");
      target = text;
    });
  }
  CLI::Option* add_switch(const std::string& flag, bool& target, const std::string& help) {
    return app_.add_flag(flag, target, help)->group(group_);
  }
  /// A flag that sets options of the service, and takes what they take.
  void add_option(const std::string& flag, const std::string& value, const Keys& keys,
                  const std::string& help) {
    add(flag, value, help, option_setter(flag, keys));
  }
  /// The same for a whole number alone.
  void add_whole_option(const std::string& flag, const std::string& value, const Keys& keys,
                        std::int64_t low, std::int64_t high, const std::string& help) {
    add(flag, value, help, [=, set = option_setter(flag, keys)](const std::string& text) {
      set(std::to_string(number(flag, text, low, high)));
    });
  }
  /// The same for a number of steps, or auto.
  void add_interval(const std::string& flag, const Keys& keys, const std::string& help) {
    add(flag, "STEPS|auto", help, [=, set = option_setter(flag, keys)](const std::string& text) {
      set(text == "auto"
              ? text
              : std::to_string(number<std::int64_t>(flag, text, 0, belay::limits::step)));
    });
  }
  /// The same for a number of seconds.
  void add_seconds(const std::string& flag, const Keys& keys, const std::string& help) {
    add(flag, "SECONDS", help, [=, set = option_setter(flag, keys)](const std::string& text) {
      if (text.find(':') != std::string::npos) return set(text);  // As Slurm writes it.
      set(fmt::format("{} s", number(flag, text, least_positive, largest)));
    });
  }

 private:
  std::function<void(const std::string&)> option_setter(const std::string& flag, const Keys& keys) {
    return [flag, keys, &options = into_.options](const std::string& text) {
      for (const std::string& key : keys) {
        try {
          belay::Options trial;
          belay::set_option(trial, key, text);
        } catch (const belay::Error& error) {
          throw UsageError(fmt::format("{}: {}", flag, error.cause()));
        }
        options.emplace_back(key, text);
      }
    };
  }

  CLI::App& app_;
  Settings& into_;
  std::string group_;
};

void declare_flags(CLI::App& app, Settings& into, int ranks) {
  Flags flags(app, into);
  flags.begin_group("Problem");
  flags.add_number("-n", "N", into.n, 1, max_coarse_cells, "Coarse grid of N x N cells (128)");
  flags.add_number("-l", "L", into.levels, 0, max_levels, "Levels of refinement (1)");
  CLI::Option* problem = flags.add(
      "--problem", "NAME", "circle, dam (1-D) or hump (smooth) (circle)", [&](const auto& text) {
        into.problem = choice<Problem>(
            "--problem", text,
            {{"circle", Problem::circle}, {"dam", Problem::dam}, {"hump", Problem::hump}});
      });
  CLI::Option* initial_state =
      flags.add_path("--initial-state", "FILE", into.initial_state,
                     "Start from a CLAMR state, .crx or .h5, at its step and time");
  initial_state->excludes(problem);
  flags.add_steps("-t", into.last_step, "Stop at this step (3000; none with --end-time)");
  flags.add_number("--end-time", "T", into.end_time, 0.0, largest, "Stop at exactly this time");
  flags.add_number("--cfl", "X", into.cfl, least_positive, largest,
                   "Courant number, stable up to 1; halved if a fall repeats (0.8)");
  flags.add("--device", "NAME", "Where the solver and its arrays live: cpu or cuda (cpu)",
            [&](const auto& text) {
              into.on_gpu = choice<bool>("--device", text, {{"cpu", false}, {"cuda", true}});
            });

  flags.begin_group("Protection");
  flags.add_interval("-C", {"memory.every", "device.every"}, "Snapshot to memory this often (off)");
  flags.add_whole_option("-b", "DEPTH", {"memory.depth", "device.depth"}, 1, max_snapshot_depth,
                         "Snapshots kept (2)");
  flags.add_number("-u", "PERCENT", into.mass_percent, 0.0, largest,
                   "Allowed change of total mass (1e-7)");
  flags.add_whole_option("--snapshot-threads", "N", {"memory.threads"}, 1, belay::limits::threads,
                         "Threads on each rank that check and hash (1)");
  flags.add(
      "--inject", "KIND@STEP[:RANK]",
      "One fault: nan, bitflip, mass, snapshot, kill or hang; repeatable",
      [&into, ranks](const auto& text) { into.injections.push_back(injection(text, ranks)); });
  flags.add_switch("--replay-check", into.replay_check,
                   "Take every step twice, and fail if the results differ");
  flags.add_path("--config", "FILE", into.config, "belay's options as INI; flags win over it");

  flags.begin_group("Checkpoints");
  flags.add_interval("-c", {"disk.every"},
                     "Checkpoint this often, at the start and at the end; keep 3 (off)");
  flags.add_path("--dir", "DIR", into.dir, "Where checkpoints go (checkpoint_output)");
  flags.add_option("--format", "NAME", {"disk.format"}, "mpiio or hdf5 (mpiio)");
  flags.add_option("--compress", "NAME", {"disk.compression"}, "none, lz4 or zstd (none)");
  CLI::Option* restart =
      flags.add_path("-R", "PATH", into.restart,
                     "Restart from this file, or this folder's newest good checkpoint");
  restart->excludes(initial_state);
  flags.add_switch("--resume", into.resume,
                   "Go on from the newest good copy if there ever was one, before -R");
  flags.add_seconds("--wall-time", {"stop.wall_time"},
                    "Checkpoint and stop in time; SIGTERM and SIGUSR1 do so at once");
  flags.add_path("--stop-file", "FILE", into.stop_file, "Checkpoint and stop once this exists");

  flags.begin_group("Node-local copies");
  flags.add_interval("--node-every", {"node.every"},
                     "Copy to the node's own storage this often (off)");
  flags.add_path("--node-dir", "DIR", into.node_dir, "Where the copies go (a folder in /dev/shm)");
  flags.add_option("--redundancy", "SCHEME", {"node.redundancy"},
                   "none, partner, or K+M for Reed-Solomon parity (none)");
  flags.add_whole_option("--ranks-per-node", "N", {"node.ranks_per_node"}, 1, belay::limits::ranks,
                         "Treat this many ranks in a row as one node (as detected)");

  flags.begin_group("Output");
  flags.add_steps("-i", into.print_every, "Print a line this often; 0 for never (100)");
  flags.add_steps("-g", into.frame_every, "Write a PNG frame this often (off)");
  flags.add_path("--frames-dir", "DIR", into.frames_dir, "Where frames go (graphics_output)");
  flags.add_path("--report", "FILE", into.report, "Write a JSON report at the end");
  flags.add_path("--trace", "FILE", into.trace, "Write a trace that opens in Perfetto");
  flags.add_switch("--statistics", into.statistics,
                   "Print each level's costs over all ranks at the end");
  flags.add_switch("--memory-report", into.memory_report, "List rank 0's arrays at the end");
  flags.add_switch("--print-options", into.print_options,
                   "Print belay's options in force as INI, and do not run");
}

}  // namespace

CommandLine parse_command_line(int argc, const char* const* argv, int ranks) {
  CommandLine line;
  Settings& settings = line.settings;
  CLI::App app("Shallow water on an adaptive mesh, protected by belay.", "clamr_mini");
  app.set_version_flag("--version", "clamr_mini " BELAY_VERSION);
  app.footer("Exit codes: 0 done, 1 failed, 2 bad usage, 75 stopped early at a good checkpoint.");
  app.get_formatter()->column_width(32);
  declare_flags(app, settings, ranks);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    line.text = std::string(version.what()) + "\n";
  } catch (const CLI::Success&) {
    line.text = app.help();
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (!settings.last_step && !settings.end_time) settings.last_step = default_last_step;
  return line;
}

}  // namespace clamr
