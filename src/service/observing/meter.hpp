#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>

#include "base/level_set.hpp"
#include "belay/error.hpp"
#include "belay/statistics.hpp"
#include "service/observing/trace.hpp"

namespace belay::detail {

/// The mean of about the last eight samples. The second replaces the first, which met cold memory.
class RecentMean {
 public:
  void add(double sample) {
    mean_ += (sample - mean_) / std::max(count_, 1);
    count_ = std::min(count_ + 1, 8);
  }
  [[nodiscard]] bool is_known() const { return count_ > 0; }
  [[nodiscard]] double value() const { return mean_; }

 private:
  double mean_ = 0;
  int count_ = 0;
};

/// Times what this rank does, for the statistics, the trace and the estimates of what steps and
/// saves cost. Calls are local, and tell of something that began at `since` and has just ended.
class Meter {
 public:
  Meter(Statistics& statistics, Trace& trace, const std::function<double()>& clock)
      : statistics_(&statistics), trace_(&trace), clock_(&clock), step_began_(clock()) {}

  [[nodiscard]] double now() const { return (*clock_)(); }

  void begin_call() { counted_ = 0; }
  void begin_step() { step_began_ = now(); }
  /// After the verdict, so that waiting for the slowest rank counts.
  void took_steps(std::int64_t count);
  /// The local half of a verdict.
  void examined(bool captures, double since);
  void checked(double since);
  void saved(Level level, std::int64_t step, std::uint64_t bytes, double since);
  void restored(Level level, std::int64_t step, double since);
  void worked_on_group(const char* work, std::string_view group, std::int64_t step, double since);
  void lost(Level level, std::int64_t steps);

  // A save that goes on behind the caller. That to the host's ring ends as a spill.
  void began_write(Level level, std::int64_t step, std::uint64_t bytes, double since);
  void waited_for_write(Level level, double since);
  void ended_write(Level level, double background, const std::optional<Error>& error);
  void ended_spill(const std::optional<Error>& error);

  /// Until a step has been timed, the time that the first has taken so far.
  [[nodiscard]] double step_seconds() const;
  /// What a save adds to a step, background work included. Nothing until one has been timed.
  [[nodiscard]] std::optional<double> save_cost(Level level) const;
  /// The same for a state of this size, and no less than the last save took.
  [[nodiscard]] std::optional<double> cautious_save_cost(Level level, std::uint64_t bytes) const;
  [[nodiscard]] std::uint64_t newest_bytes() const { return newest_bytes_; }

 private:
  struct Write {
    std::int64_t step = 0;
    std::uint64_t bytes = 0;
    double began = 0;
    double blocked = 0;
  };
  struct Cost {
    RecentMean seconds;
    double last_seconds = 0;
    std::uint64_t last_bytes = 0;
  };

  [[nodiscard]] double capture_cost() const;
  [[nodiscard]] double uncounted(double since, double until);
  void trace_background(Level level, const std::optional<Error>& error);

  Statistics* statistics_;
  Trace* trace_;
  const std::function<double()>* clock_;
  double step_began_;
  double counted_ = 0;  // Waits within this call that their own level has been charged for.
  bool has_captured_ = false;
  std::uint64_t newest_bytes_ = 0;
  RecentMean step_, checking_, capturing_;
  PerLevel<Cost> costs_;
  PerLevel<Write> writes_;
};

}  // namespace belay::detail
