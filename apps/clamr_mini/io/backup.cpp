#include "io/backup.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "io/file_checks.hpp"
#include "mesh/footprint.hpp"
#include "mesh/tiling.hpp"

namespace clamr {
namespace {

const std::string grid_group = "grid/";

std::uint64_t stored_rows(const belay::Checkpoint& checkpoint, const belay::AnyArray& array) {
  const std::vector<belay::StoredArray>& stored = checkpoint.contents().arrays;
  const auto found = std::ranges::find(stored, array.name(), &belay::StoredArray::name);
  if (found != stored.end()) return found->rows;
  throw belay::Error(belay::ErrorCode::schema_mismatch,
                     "not a checkpoint of clamr_mini: it has no array " + array.name());
}

void check_numbers(const State& state) {
  const auto require = [](const char* name, double value, bool in_range) {
    if (!in_range || !std::isfinite(value)) throw damaged(fmt::format("its {} is {}", name, value));
  };
  require("time", state.time, state.time >= 0);
  require("Courant number", state.cfl, state.cfl > 0);
  require("mean depth", state.energy.mean_depth, state.energy.mean_depth > 0);
  require("initial energy", state.energy.initial, state.energy.initial > 0);
  require("gain in energy", state.energy.gained, state.energy.gained >= 0);
}

}  // namespace

void restore_grid(belay::Checkpoint& checkpoint, State& state) {
  blame(checkpoint.path(), [&] {
    for (const belay::AnyArray& array : state.registry().arrays({.flags = belay::restart_data})) {
      stored_rows(checkpoint, array);
    }
  });
  checkpoint.restore(state.registry(), {.only = {grid_group}});
  blame(checkpoint.path(), [&] {
    require_range("grid size", state.grid.n, 1, max_coarse_cells);
    require_range("finest level", state.grid.levels, 0, max_levels);
  });
}

void restore_cells(belay::Checkpoint& checkpoint, const Team& team, State& state, Solver& solver) {
  blame(checkpoint.path(), [&] {
    const std::uint64_t cells = stored_rows(checkpoint, state.depth());
    for (const belay::AnyArray& array : state.arrays()) {
      if (stored_rows(checkpoint, array) != cells) throw damaged("its arrays differ in length");
    }
    require_memory(team, static_cast<double>(cells));
  });
  checkpoint.restore(state.registry(), {.except = {grid_group}});
  blame(checkpoint.path(), [&] {
    check_numbers(state);
    check_tiling(team, state);
    solver.adopt_mesh();
  });
}

}  // namespace clamr
