#include "run/options.hpp"

#include <belay/configure.hpp>
#include <belay/error.hpp>
#include <csignal>

namespace clamr {
namespace {

// The same for every spelling of a folder, whether or not it exists yet.
std::string run_name_for(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(folder, error);
  std::filesystem::path name = std::filesystem::weakly_canonical(absolute, error);
  if (error) name = absolute.lexically_normal();
  return name.has_filename() ? name : name.parent_path();
}

// A folder that cannot be looked at may hold checkpoints, so belay must get to say what is wrong.
bool may_exist(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::status(folder, ignored).type() != std::filesystem::file_type::not_found;
}

}  // namespace

belay::Options options_in_force(const Team& team, const Settings& settings) {
  belay::Options options;
  options.device.every = options.memory.every = belay::never;
  const std::vector<int> usual_signals{SIGTERM, SIGUSR1};
  options.stop = {.signals = usual_signals, .slurm = true};
  try {
    options = belay::configure(team.comm(), options, settings.config);
  } catch (const belay::Error& error) {
    throw UsageError(belay::Error(error.code(), error.cause(), {.path = error.path()}).what());
  }
  for (const auto& [key, value] : settings.options) belay::set_option(options, key, value);
  if (!settings.dir.empty()) options.disk.directory = settings.dir;
  if (!settings.node_dir.empty()) options.node.directory = settings.node_dir;
  if (!settings.stop_file.empty()) options.stop.file = settings.stop_file;
  if (!settings.trace.empty()) options.trace.file = settings.trace;

  std::filesystem::path& folder = options.disk.directory;
  if (folder.empty()) folder = default_dir;
  if (options.node.run_name.empty() || !settings.dir.empty()) {
    options.node.run_name = team.text_of_root(run_name_for(folder));
  }
  // Naming its folder turns a level on, and makes the folder.
  const bool reads_disk = settings.resume && team.gather(int{may_exist(folder)}).front() != 0;
  const belay::StopOptions& stop = options.stop;
  const bool asks_for_stop = stop.wall_time != belay::Seconds{} || !stop.file.empty() ||
                             (!stop.signals.empty() && stop.signals != usual_signals);
  const bool uses_disk = options.disk.every != belay::never || reads_disk || asks_for_stop;
  if (!uses_disk) options.stop = {};
  if (settings.print_options) return options;  // With the folders in which --resume would look.
  if (!uses_disk) folder.clear();
  if (options.node.every == belay::never && !settings.resume) options.node.directory.clear();
  return options;
}

}  // namespace clamr
