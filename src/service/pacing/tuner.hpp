#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "base/log.hpp"
#include "comm/comm.hpp"
#include "service/observing/meter.hpp"
#include "service/pacing/history.hpp"

namespace belay::detail {

/// Works out the automatic intervals that would suit this rank. Calls are local, except open().
class Tuner {
 public:
  Tuner(const Options& options, const Meter& meter, const Log& log)
      : options_(&options), meter_(&meter), log_(&log) {}

  /// Collective. Takes up the history of the checkpoint folder, if a lower level is automatic.
  void open(const Comm& comm, FileSystem& files);
  /// Brings that history up to date now and then.
  void keep_history();
  void close();

  /// Not one that has come back on the way up from the last.
  void note_new_fall() { ++falls_; }
  /// Steps between saves for the `tuned` levels, and 0 for others. `regular` have any interval.
  [[nodiscard]] PerLevel<std::int64_t> pace(const LevelSet& tuned, const LevelSet& regular) const;

 private:
  [[nodiscard]] std::optional<double> cost_of(Level level) const;
  [[nodiscard]] double fall_rate(double uptime, double step_seconds) const;
  [[nodiscard]] double interruption_rate(double uptime) const;
  void record(bool is_running);

  const Options* options_;
  const Meter* meter_;
  const Log* log_;
  double opened_at_ = 0;
  double falls_ = 0;
  History earlier_;
  FileSystem* files_ = nullptr;
  std::filesystem::path history_path_;  // On rank 0, if there is one to keep.
  double recorded_at_ = 0;
  bool has_warned_ = false;
};

}  // namespace belay::detail
