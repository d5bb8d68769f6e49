#pragma once

#include <belay/service.hpp>

#include "run/settings.hpp"

namespace clamr {

/// Where a run's first state comes from. Calls that are not const are collective. They throw
/// UsageError if -n or -l contradicts a file, or asks for too much.
class Origin {
 public:
  Origin(const Team& team, const Settings& settings, State& state, Solver& solver)
      : team_(team), settings_(settings), state_(state), solver_(solver) {}

  /// From --initial-state or --problem. Returns its step.
  std::int64_t make_state();
  /// From -R or --resume. Returns nothing, with the service not started, if --resume finds that
  /// there never was a copy.
  std::optional<belay::SnapshotCopy> restore(belay::Service& service);
  [[nodiscard]] const std::filesystem::path& restored_path() const { return restored_path_; }

 private:
  void make_problem();
  void restore_from(belay::Checkpoint& checkpoint);
  void require_grid(const Grid& saved, const std::filesystem::path& path) const;

  const Team& team_;
  const Settings& settings_;
  State& state_;
  Solver& solver_;
  std::filesystem::path restored_path_;
};

}  // namespace clamr
