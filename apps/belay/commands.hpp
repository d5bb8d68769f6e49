#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

// Each command prints its result, as text or as JSON, and returns the exit code.

namespace belay::tool {

inline constexpr int exit_done = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_usage = 2;
inline constexpr int exit_stopped = 75;

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct ConvertFlags {
  std::string compress;  ///< Empty: as in the source.
  bool md5 = false;
  int subfiles = 0;
  bool force = false;
  bool accept_edits = false;
};

using Words = std::vector<std::string>;

struct RunFlags {
  Words command;
  int launches = 0;  ///< 0: as many as get further.
  int attempts = 3;
  double hang_after = 0;  ///< In seconds. 0: learnt.
  Words between;
  bool flushes = false;
  Words flush_with;
  std::filesystem::path work_dir = ".";
};

int list(const std::filesystem::path& path, bool json);
int show(const std::filesystem::path& path, bool json);
int show_patches(const std::filesystem::path& path, bool json);
int verify(const std::filesystem::path& path, bool json);
int diff(const std::filesystem::path& first, const std::filesystem::path& second, bool json);
int convert(const std::filesystem::path& from, const std::filesystem::path& to,
            const ConvertFlags& flags, bool json);

/// An empty path is the default node directory, and an empty `only` stands for all runs.
int clean(const std::filesystem::path& path, const std::string& only, bool dry_run, bool json);

int flush(const std::filesystem::path& nodes, const std::filesystem::path& folder,
          const std::string& run, bool json);
int supervise(const RunFlags& flags, bool json);

/// For a failure, on standard error, and with --json on standard output too.
void print_error(const std::exception& error, bool json);

/// A live job removes its older checkpoints, also between their being listed and read.
bool has_gone(const std::filesystem::path& file);

}  // namespace belay::tool
