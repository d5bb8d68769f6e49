#include "run/origin.hpp"

#include <fmt/core.h>

#include "io/backup.hpp"
#include "io/initial_state.hpp"
#include "mesh/footprint.hpp"

namespace clamr {

void Origin::require_grid(const Grid& saved, const std::filesystem::path& path) const {
  const auto require = [&](const char* flag, std::optional<std::int32_t> given, std::int32_t has) {
    if (!given || *given == has) return;
    throw UsageError(fmt::format("{0} {1} contradicts {2}, which has {0} {3}", flag, *given,
                                 path.string(), has));
  };
  require("-n", settings_.n, saved.n);
  require("-l", settings_.levels, saved.levels);
}

void Origin::make_problem() {
  state_.grid = {settings_.n.value_or(default_grid.n),
                 settings_.levels.value_or(default_grid.levels)};
  try {
    require_memory(team_, estimate_cells(settings_.problem, state_.grid));
  } catch (const belay::Error& error) {
    throw UsageError(fmt::format("-n {} -l {} is too large: {}", state_.grid.n, state_.grid.levels,
                                 error.cause()));
  }
  set_up(settings_.problem, team_, state_, solver_);
}

std::int64_t Origin::make_state() {
  state_.cfl = settings_.cfl.value_or(default_cfl);
  if (settings_.initial_state.empty()) {
    make_problem();
    return 0;
  }
  InitialState file(team_, settings_.initial_state);
  require_grid(file.grid(), settings_.initial_state);
  file.load(state_, solver_);
  return file.header().step;
}

void Origin::restore_from(belay::Checkpoint& checkpoint) {
  restored_path_ = checkpoint.path();
  restore_grid(checkpoint, state_);
  require_grid(state_.grid, checkpoint.path());
  restore_cells(checkpoint, team_, state_, solver_);
  state_.cfl = settings_.cfl.value_or(state_.cfl);
}

std::optional<belay::SnapshotCopy> Origin::restore(belay::Service& service) {
  std::optional<std::string> misuse;  // belay passes on what a Restorer throws as its own error.
  const belay::Restorer restorer = [&](belay::Checkpoint& checkpoint) {
    try {
      restore_from(checkpoint);
    } catch (const UsageError& error) {
      misuse = error.what();
      throw;
    }
  };
  try {
    if (settings_.resume) {
      const auto resumed = service.try_resume(restorer);
      if (resumed || settings_.restart.empty()) return resumed;
    }
    return service.restart(settings_.restart, restorer);
  } catch (const belay::Error&) {
    if (misuse) throw UsageError(*misuse);
    throw;
  }
}

}  // namespace clamr
