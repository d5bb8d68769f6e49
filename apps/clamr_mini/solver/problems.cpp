#include "solver/problems.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace clamr {
namespace {

constexpr double shallow = 10;
constexpr double deep = 80;

struct Point {
  double x = 0;
  double y = 0;
};

// Measured from the centre of the grid.
struct Box {
  Box(const Grid& grid, const Cell& cell)
      : width(cell.width()),
        low{cell.i * width - 0.5 * grid.n, cell.j * width - 0.5 * grid.n},
        high{low.x + width, low.y + width} {}

  [[nodiscard]] double nearest() const {
    return std::hypot(std::clamp(0.0, low.x, high.x), std::clamp(0.0, low.y, high.y));
  }
  [[nodiscard]] double farthest() const {
    return std::hypot(std::max(-low.x, high.x), std::max(-low.y, high.y));
  }

  double width;
  Point low;
  Point high;
};

double circle_radius(const Grid& grid) { return 6.0 * grid.n / 128; }

// The part of a box inside the circle, with the arcs taken as chords.
double part_in_circle(const Box& box, double radius) {
  if (box.farthest() <= radius) return 1;
  if (box.nearest() >= radius) return 0;
  std::vector<Point> outline;
  const auto clip = [&](double fixed, double from, double to, bool along_x) {
    if (std::abs(fixed) >= radius) return;
    const double reach = std::sqrt(radius * radius - fixed * fixed);
    if (std::min(from, to) > reach || std::max(from, to) < -reach) return;
    for (const double end : {from, to}) {
      const double moving = std::clamp(end, -reach, reach);
      const Point point = along_x ? Point{moving, fixed} : Point{fixed, moving};
      outline.push_back({point.x - box.low.x, point.y - box.low.y});
    }
  };
  clip(box.low.y, box.low.x, box.high.x, true);
  clip(box.high.x, box.low.y, box.high.y, false);
  clip(box.high.y, box.high.x, box.low.x, true);
  clip(box.low.x, box.high.y, box.low.y, false);
  double area = outline.empty() ? std::numbers::pi * radius * radius : 0;
  for (std::size_t at = 0; at < outline.size(); ++at) {
    const Point next = outline[(at + 1) % outline.size()];
    area += 0.5 * (outline[at].x * next.y - next.x * outline[at].y);
  }
  return area / (box.width * box.width);
}

bool touches_jump(Problem problem, const Grid& grid, const Box& box) {
  if (problem == Problem::dam) return box.low.x <= 0 && box.high.x >= 0;
  const double radius = circle_radius(grid);
  return problem == Problem::circle && box.nearest() <= radius && box.farthest() >= radius;
}

double depth_of(Problem problem, const Grid& grid, const Box& box) {
  if (problem == Problem::hump) {
    const double r = std::hypot(box.low.x + box.high.x, box.low.y + box.high.y) / (0.25 * grid.n);
    return shallow + std::exp(-r * r);
  }
  const double part = problem == Problem::dam ? std::clamp(-box.low.x / box.width, 0.0, 1.0)
                                              : part_in_circle(box, circle_radius(grid));
  return shallow + (deep - shallow) * part;
}

// The coarse cell that is `place`-th along the curve.
Cell coarse_cell_at(std::int32_t n, std::uint64_t place) {
  Cell corner;
  for (auto half = static_cast<std::int32_t>(std::bit_ceil(static_cast<unsigned>(n)) / 2); half > 0;
       half /= 2) {
    for (int which = 0; which < 4; ++which) {
      const Cell quarter{0, corner.i + (which & 1) * half, corner.j + (which >> 1) * half};
      const std::uint64_t inside = static_cast<std::uint64_t>(std::clamp(n - quarter.i, 0, half)) *
                                   std::clamp(n - quarter.j, 0, half);
      if (place < inside) {
        corner = quarter;
        break;
      }
      place -= inside;
    }
  }
  return corner;
}

void make_coarse_cells(const Team& team, State& state) {
  const std::uint64_t total = static_cast<std::uint64_t>(state.grid.n) * state.grid.n;
  const std::uint64_t first = team.share_begin(total, team.rank());
  const std::uint64_t count = team.share_begin(total, team.rank() + 1) - first;
  const Cells cells = state.next_cells(count);
  const Fields water = state.next_host_water(count);
  for (Index row = 0; row < static_cast<Index>(count); ++row) {
    cells.set(row, coarse_cell_at(state.grid.n, first + row));
    water.set(row, {shallow, 0, 0});
  }
  state.swap_in_cells();
  state.swap_in_host_water();
}

void pour_water(Problem problem, State& state) {
  const ConstCells cells = state.cells();
  const Fields water = state.next_host_water(state.size());
  for (Index row = 0, count = state.size(); row < count; ++row) {
    water.set(row, {depth_of(problem, state.grid, Box(state.grid, cells[row])), 0, 0});
  }
  state.swap_in_host_water();
}

}  // namespace

double estimate_cells(Problem problem, const Grid& grid) {
  constexpr double cells_across_jump = 8;
  double jump_length = 0;
  if (problem == Problem::dam) jump_length = grid.n;
  if (problem == Problem::circle) jump_length = 2 * std::numbers::pi * circle_radius(grid);
  return static_cast<double>(grid.n) * grid.n +
         cells_across_jump * jump_length * ((1 << grid.levels) - 1);
}

void set_up(Problem problem, const Team& team, State& state, Solver& solver) {
  team.agree([&] { make_coarse_cells(team, state); });
  solver.adopt_mesh();
  for (int level = 0; level < state.grid.levels; ++level) {
    solver.refine_where(
        [&](const Cell& cell) { return touches_jump(problem, state.grid, Box(state.grid, cell)); });
  }
  team.agree([&] { pour_water(problem, state); });
  solver.open_energy_account();
}

}  // namespace clamr
