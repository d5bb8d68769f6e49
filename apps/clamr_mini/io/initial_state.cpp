#include "io/initial_state.hpp"

#include <fmt/core.h>

#include <belay/limits.hpp>
#include <cerrno>
#include <cmath>
#include <fstream>

#include "mesh/footprint.hpp"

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

void require_range(std::string_view what, std::int64_t value, std::int64_t low, std::int64_t high) {
  if (value >= low && value <= high) return;
  throw damaged(fmt::format("its {} is {}, not from {} to {}", what, value, low, high));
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

// Sorted cells tile the grid if none begins before its predecessor ends, and their areas add up.
void check_tiling(const Team& team, const State& state) {
  struct Stretch {
    Key first = 0;
    Key end = 0;
    std::uint64_t area = 0;
    bool overlaps = false;

    void append(const Stretch& next) {
      if (next.area == 0) return;
      if (area == 0) first = next.first;
      overlaps = overlaps || next.overlaps || next.first < end;
      end = next.end;
      area += next.area;
    }
  };
  const Grid& grid = state.grid;
  const ConstCells cells = state.cells();
  Stretch mine;
  for (Index row = 0, count = state.size(); row < count && !mine.overlaps; ++row) {
    const Key key = grid.key(cells[row]);
    const Key keys = grid.keys_in(cells[row]);
    mine.append({key, key + keys, keys});
  }
  Stretch all;
  for (const Stretch& theirs : team.gather(mine)) all.append(theirs);
  if (all.overlaps) throw damaged("its cells overlap");
  if (all.area != grid.keys_in({}) * grid.n * grid.n) throw damaged("its cells leave a hole");
}

}  // namespace

InitialState::InitialState(const Team& team, std::filesystem::path path)
    : team_(team), path_(std::move(path)) {
  blame_file([&] {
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

void InitialState::blame_file(const std::function<void()>& work) const {
  try {
    work();
  } catch (const belay::Error& error) {
    throw belay::Error(error.code(), error.cause(), {.path = path_.string()});
  }
}

void InitialState::read_slice(State& state) {
  const std::uint64_t first = team_.share_begin(header().rows, team_.rank());
  const std::uint64_t count = team_.share_begin(header().rows, team_.rank() + 1) - first;
  const Cells cells = state.next_cells(count);
  const Fields water = state.next_water(count);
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
  state.swap_in_water();
  state.registry().resize_all({.layout = cell_layout}, real);
}

void InitialState::load(State& state, Solver& solver) {
  state.grid = grid();
  state.time = header().time;
  blame_file([&] {
    team_.agree([&] { read_slice(state); });
    sort_along_curve(team_, state);
    check_tiling(team_, state);
    solver.adopt_mesh();
  });
  solver.open_energy_account();
}

}  // namespace clamr
