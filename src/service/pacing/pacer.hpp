#pragma once

#include "belay/service.hpp"
#include "levels/levels.hpp"
#include "service/job.hpp"
#include "service/pacing/stop_triggers.hpp"
#include "service/pacing/tuner.hpp"

namespace belay::detail {

/// When each level saves, and when the run stops. Steps are the same on all ranks; clocks are not,
/// so whatever depends on one goes to a vote. Calls are local unless they say otherwise.
class Pacer {
 public:
  Pacer(Job& job, Levels& levels);

  /// Collective.
  void open();
  void close();

  /// The levels that are on and have an interval.
  [[nodiscard]] LevelSet regular() const;
  /// Those whose interval in steps ends on the way from the present step to this one.
  [[nodiscard]] LevelSet due_at(std::int64_t step);
  [[nodiscard]] Interval interval(Level level) const;
  /// Of the present step.
  void note_save(Level level);
  void note_new_fall() { tuner_.note_new_fall(); }
  /// The application has taken a snapshot, and may have forgotten to say at which step.
  void note_own_snapshot(bool is_at_new_step);

  /// Never throws.
  void add_to(Vote& vote);
  void follow(const Tally& tally);
  /// Collective, once the present step is durable on disk.
  void answer(StopRequest request);
  [[nodiscard]] std::optional<StopReason> stop_reason() const { return stop_reason_; }
  void clear_stop();

 private:
  template <class Holds>
  [[nodiscard]] LevelSet where(Holds holds) const;
  [[nodiscard]] SaveForecast forecast_stop() const;

  Job& job_;
  Levels& levels_;
  PerLevel<Interval> intervals_;
  PerLevel<double> saved_at_;
  PerLevel<std::int64_t> saved_step_;
  PerLevel<std::int64_t> pace_;  // The steps between automatic saves.
  std::int64_t snapshots_at_one_step_ = 0;
  bool has_warned_of_steps_ = false;
  Tuner tuner_{job_.options, job_.meter, job_.log};
  StopTriggers stop_triggers_;
  std::optional<StopReason> stop_reason_;
};

}  // namespace belay::detail
