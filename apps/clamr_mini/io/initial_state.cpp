#include "io/initial_state.hpp"

#include <fmt/core.h>

#include <belay/limits.hpp>
#include <cerrno>
#include <cmath>
#include <fstream>

#include "mesh/footprint.hpp"
#include "mesh/tiling.hpp"

namespace clamr {
namespace {

std::unique_ptr<StateFile> open(const std::filesystem::path& path) {
  std::error_code error;
  const bool is_file = std::filesystem::is_regular_file(path, error);
  if (is_file && !std::ifstream(path)) error = {errno, std::generic_category()};
  if (error || !is_file) {
    throw belay::Error(belay::ErrorCode::io_failed,
                       "cannot open it: " + (error ? error.message() : "not a regular file"));
  }
  auto file = open_if_hdf5(path);
  return file ? std::move(file) : open_crx(path);
}

void check_header(const StateHeader& header) {
  require_range("grid size", header.nx, 1, max_coarse_cells);
  if (header.ny != header.nx) {
    throw damaged(fmt::format("its grid of {} x {} cells is not square", header.nx, header.ny));
  }
  require_range("finest level", header.levels, 0, max_levels);
  require_range("step", header.step, 0, belay::limits::step);
  const std::int64_t finest_across = (header.nx + 2) << header.levels;
  require_range("cell count", header.rows, header.nx * header.nx, finest_across * finest_across);
  if (!std::isfinite(header.time) || header.time < 0) {
    throw damaged(fmt::format("its time is {}", header.time));
  }
}

// A cell of the file counted from the first real cell, or nothing for a boundary cell.
std::optional<Cell> real_cell(const Grid& grid, Cell cell, std::uint64_t row) {
  const Grid with_ring{grid.n + 2, grid.levels};
  if (cell.level < 0 || cell.level > grid.levels || !with_ring.contains(cell)) {
    throw damaged(fmt::format("cell {} (level {}, i {}, j {}) lies outside the grid", row,
                              cell.level, cell.i, cell.j));
  }
  cell.i -= 1 << cell.level;
  cell.j -= 1 << cell.level;
  return grid.contains(cell) ? std::optional(cell) : std::nullopt;
}

}  // namespace

InitialState::InitialState(const Team& team, std::filesystem::path path)
    : team_(team), path_(std::move(path)) {
  blame(path_, [&] {
    team.agree([&] {
      file_ = open(path_);
      check_header(header());
    });
    require_memory(team, static_cast<double>(header().rows));
  });
}

Grid InitialState::grid() const {
  return {static_cast<std::int32_t>(header().nx), static_cast<std::int32_t>(header().levels)};
}

void InitialState::read_slice(State& state) {
  const std::uint64_t first = team_.share_begin(header().rows, team_.rank());
  const std::uint64_t count = team_.share_begin(header().rows, team_.rank() + 1) - first;
  const Cells cells = state.next_cells(count);
  const Fields water = state.next_host_water(count);
  if (count > 0) file_->read(first, count, cells, water);
  Index real = 0;
  for (Index row = 0; row < static_cast<Index>(count); ++row) {
    const std::optional<Cell> cell = real_cell(state.grid, cells[row], first + row);
    if (!cell) continue;
    const Water own = water[row];
    if (!std::isfinite(own.h) || own.h <= 0 || !std::isfinite(own.u) || !std::isfinite(own.v)) {
      throw damaged(
          fmt::format("cell {} has H = {}, U = {}, V = {}", first + row, own.h, own.u, own.v));
    }
    cells.set(real, *cell);
    water.set(real++, own);
  }
  state.swap_in_cells();
  state.swap_in_host_water();
  state.registry().resize_all({.layout = cell_layout}, real);
}

void InitialState::load(State& state, Solver& solver) {
  state.grid = grid();
  state.time = header().time;
  blame(path_, [&] {
    team_.agree([&] { read_slice(state); });
    sort_along_curve(team_, state);
    check_tiling(team_, state);
    solver.adopt_mesh();
  });
  solver.open_energy_account();
}

}  // namespace clamr
