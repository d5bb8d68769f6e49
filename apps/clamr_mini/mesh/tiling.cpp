#include "mesh/tiling.hpp"

#include <belay/error.hpp>

namespace clamr {
namespace {

// Cells tile the grid if none begins before its predecessor ends, and their areas add up.
struct Stretch {
  Key first = 0;
  Key end = 0;
  std::uint64_t area = 0;
  bool overlaps = false;
  bool strays = false;

  void append(const Stretch& next) {
    strays = strays || next.strays;
    if (next.area == 0) return;
    if (area == 0) first = next.first;
    overlaps = overlaps || next.overlaps || next.first < end;
    end = next.end;
    area += next.area;
  }
};

Stretch stretch_of(const Grid& grid, const Cell& cell) {
  if (cell.level < 0 || cell.level > grid.levels || !grid.contains(cell)) return {.strays = true};
  const Key key = grid.key(cell);
  return {key, key + grid.keys_in(cell), grid.keys_in(cell)};
}

}  // namespace

void check_tiling(const Team& team, const State& state) {
  const Grid& grid = state.grid;
  const ConstCells cells = state.cells();
  Stretch mine;
  for (Index row = 0, count = state.size(); row < count && !mine.overlaps; ++row) {
    mine.append(stretch_of(grid, cells[row]));
  }
  Stretch all;
  for (const Stretch& theirs : team.gather(mine)) all.append(theirs);
  const auto refuse_if = [](bool wrong, const char* cause) {
    if (wrong) throw belay::Error(belay::ErrorCode::damaged, cause);
  };
  refuse_if(all.strays, "a cell lies outside the grid");
  refuse_if(all.overlaps, "its cells overlap or are out of order");
  refuse_if(all.area != grid.keys_in({}) * grid.n * grid.n, "its cells leave a hole");
}

}  // namespace clamr
