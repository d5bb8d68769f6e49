#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace belay::tool {

/// What one service last said of itself. docs/formats.md has the files.
struct Standing {
  /// Of several services, the last in this list speaks for the launch.
  enum class Verdict { completed, left, stopped, running, gave_up };

  /// Nothing for a file that is being written.
  static std::optional<Standing> parse(const std::string& text);

  Verdict verdict = Verdict::running;
  bool is_open = true;
  bool is_in_call = false;
  bool heeds_stops = false;
  std::int64_t calls = 0;
  std::int64_t first = -1;
  std::int64_t step = -1;
  std::int64_t stored = -1;
  std::int64_t stopped_at = -1;
  std::string error{};
  std::filesystem::path disk{};
  std::filesystem::path node{};
};

/// The folder through which one launch and its supervisor talk.
class LaunchWatch {
 public:
  /// The supervisor `started` at this many milliseconds since 1970. The job shows its progress at
  /// least once in `period` seconds.
  LaunchWatch(const std::filesystem::path& work_dir, std::int64_t started, double period);
  LaunchWatch(const LaunchWatch&) = delete;
  LaunchWatch& operator=(const LaunchWatch&) = delete;
  ~LaunchWatch();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  /// Returns whether the job has made progress since the last look.
  bool look();
  /// Nothing until a service has opened.
  [[nodiscard]] std::optional<Standing> standing() const;
  /// Returns whether the job can see it.
  bool ask_to_stop() const;

 private:
  std::filesystem::path folder_;
  std::map<std::string, Standing> services_;  // In the order in which they opened.
  std::string work_;
};

}  // namespace belay::tool
