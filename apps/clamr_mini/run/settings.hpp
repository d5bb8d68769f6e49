#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "run/injection.hpp"
#include "solver/problems.hpp"

namespace clamr {

/// Ends the program with exit code 2. Thrown on all ranks.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr Grid default_grid{.n = 128, .levels = 1};
inline constexpr std::int64_t default_last_step = 3000;
inline constexpr double default_cfl = 0.8;
inline constexpr const char* default_dir = "checkpoint_output";

/// What the user asked for. What a saved state can also supply stays empty unless it was given.
struct Settings {
  std::optional<std::int32_t> n{};
  std::optional<std::int32_t> levels{};
  std::optional<double> cfl{};
  Problem problem = Problem::circle;
  std::filesystem::path initial_state{};
  std::filesystem::path restart{};
  bool resume = false;
  std::optional<std::int64_t> last_step{};
  std::optional<double> end_time{};
  bool on_gpu = false;

  double mass_percent = 1e-7;
  std::filesystem::path config{};
  /// Keys and values for belay::set_option, from the flags that were given.
  std::vector<std::pair<std::string, std::string>> options{};
  std::filesystem::path dir{};
  std::filesystem::path node_dir{};
  std::filesystem::path stop_file{};
  std::vector<Injection> injections{};
  bool replay_check = false;

  std::int64_t print_every = 100;
  std::int64_t frame_every = 0;
  std::filesystem::path frames_dir = "graphics_output";
  std::filesystem::path report{};
  std::filesystem::path trace{};
  bool statistics = false;
  bool memory_report = false;
  bool print_options = false;
};

struct CommandLine {
  Settings settings{};
  std::string text{};  ///< Help or the version, to print instead of running.
};

/// Throws UsageError.
CommandLine parse_command_line(int argc, const char* const* argv, int ranks);

}  // namespace clamr
