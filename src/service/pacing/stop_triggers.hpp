#pragma once

#include <filesystem>
#include <optional>

#include "base/log.hpp"
#include "comm/ballot.hpp"
#include "comm/comm.hpp"
#include "service/pacing/caught_signals.hpp"

namespace belay::detail {

/// How long it would take to finish the saves in flight and make one more durable on disk.
struct SaveForecast {
  double seconds = 0;
  bool is_measured = false;
};

/// Watches for what StopOptions name. Calls are local, except open().
class StopTriggers {
 public:
  /// Collective. `age` is that of the process.
  void open(const Comm& comm, const StopOptions& options, double now, double age, const Log& log);
  void close() { signals_.reset(); }

  [[nodiscard]] bool has_deadline() const { return deadline_.has_value(); }
  /// What this rank asks for at a chance to stop. `save` matters only if there is a deadline.
  [[nodiscard]] StopRequest poll(double now, const SaveForecast& save);
  /// The time until now was not that of a step.
  void skip_to(double now) { polled_at_ = now; }
  /// Once is enough, even if it failed: a full disk must not be tried at every step.
  void note_timed_save(double now) {
    skip_to(now);
    has_timed_save_ = true;
  }
  /// Whether a stop at the next chance might come too late.
  [[nodiscard]] bool is_late(double now, double save_seconds) const;

  /// A request stands until it is cleared, whichever rank made it.
  void hold(StopRequest request);
  void clear() { held_ = StopRequest::none; }

 private:
  [[nodiscard]] bool has_file() const;

  std::optional<CaughtSignals> signals_;
  std::filesystem::path file_;  // On rank 0.
  double next_look_ = 0;
  std::optional<double> deadline_;  // With the margins taken off.
  double halfway_ = 0;
  double polled_at_ = 0;
  double longest_step_ = 0;
  bool has_timed_save_ = false;
  StopRequest held_ = StopRequest::none;
};

}  // namespace belay::detail
