#include "solver/regrid.hpp"

#include <algorithm>
#include <cstring>

#include "solver/numerics.hpp"

namespace clamr {
namespace {

constexpr int family = 4;

// The first row from `row` on that is to change, or `end`. Most stay, so it skips eight at a time.
Index next_marked(const Mark* marks, Index row, Index end) {
  for (std::uint64_t eight = 0; row + 8 <= end; row += 8) {
    std::memcpy(&eight, marks + row, sizeof eight);
    if (eight != 0) break;
  }
  while (row < end && marks[row] == Mark::keep) ++row;
  return row;
}

bool will_have_finer_neighbour(const Stencil& cell, const Mark* marks) {
  return std::ranges::any_of(cell.across, [&](const Across& across) {
    const bool same_level = across.border == Border::same || across.border == Border::same_ghost;
    return across.border == Border::finer || (same_level && marks[across.rows[0]] == Mark::refine);
  });
}

bool begins_mergeable_family(ConstCells cells, const Neighbours& mesh, const Mark* marks,
                             Index first) {
  if (cells[first].is_later_child() || first + family > mesh.cells) return false;
  for (Index row = first; row < first + family; ++row) {
    if (marks[row] != Mark::coarsen || cells.level[row] != cells.level[first]) return false;
  }
  for (Index row = first; row < first + family; ++row) {
    if (will_have_finer_neighbour(mesh.stencil(row), marks)) return false;
  }
  return true;
}

struct Changes {
  std::uint64_t splits = 0;
  std::uint64_t merges = 0;
};

// Leaves Mark::coarsen only on whole families that can merge.
Changes settle_marks(ConstCells cells, const Neighbours& mesh, Mark* marks) {
  Changes changes;
  for (Index row = 0; (row = next_marked(marks, row, mesh.cells)) < mesh.cells;) {
    if (marks[row] == Mark::refine) {
      ++changes.splits;
      ++row;
    } else if (begins_mergeable_family(cells, mesh, marks, row)) {
      ++changes.merges;
      row += family;
    } else {
      marks[row++] = Mark::keep;
    }
  }
  return changes;
}

}  // namespace

// A refinement can force one only on the next coarser level, so one sweep from fine to coarse does.
void spread_refinement(const State& state, Topology& topology, Mark* marks) {
  const Neighbours mesh = topology.neighbours();
  const std::int32_t* level = state.cells().level;
  std::fill(marks + mesh.cells, marks + topology.rows_with_ghosts(), Mark::keep);
  for (std::int32_t coarse = state.grid.levels - 2; coarse >= 0; --coarse) {
    topology.halo().exchange([&](Index row) { return marks[row]; },
                             [&](Index ghost, Mark mark) { marks[mesh.cells + ghost] = mark; });
    for (const Stencil& seam : std::span(mesh.seams, mesh.seam_count)) {
      if (level[seam.row] != coarse) continue;
      for (const Across& across : seam.across) {
        if (across.border == Border::finer &&
            (marks[across.rows[0]] == Mark::refine || marks[across.rows[1]] == Mark::refine)) {
          marks[seam.row] = Mark::refine;
        }
      }
    }
  }
}

bool apply_marks(State& state, const Neighbours& mesh, Mark* marks) {
  const ConstCells cells = state.cells();
  const ConstFields water = state.water();
  const Changes changes = settle_marks(cells, mesh, marks);
  if (changes.splits == 0 && changes.merges == 0) return false;

  const std::uint64_t count = mesh.cells + (family - 1) * (changes.splits - changes.merges);
  const Cells new_cells = state.next_cells(count);
  const Fields new_water = state.next_water(count);
  Index to = 0;
  for (Index row = 0; row < mesh.cells;) {
    if (marks[row] == Mark::keep) {
      const Index kept = next_marked(marks, row, mesh.cells) - row;
      const auto copy = [&](const auto* from, auto* into) {
        std::copy_n(from + row, kept, into + to);
      };
      copy(cells.level, new_cells.level);
      copy(cells.i, new_cells.i);
      copy(cells.j, new_cells.j);
      copy(water.h, new_water.h);
      copy(water.u, new_water.u);
      copy(water.v, new_water.v);
      row += kept;
      to += kept;
    } else if (marks[row] == Mark::refine) {
      const Slopes slopes = seam_slopes(water, mesh.stencil(row));
      for (int which = 0; which < family; ++which) {
        new_cells.set(to, cells[row].child(which));
        new_water.set(to++, child_water(water[row], slopes, which));
      }
      ++row;
    } else {
      new_cells.set(to, cells[row].parent());
      new_water.set(to++, parent_water(water, row));
      row += family;
    }
  }
  state.swap_in_cells();
  state.swap_in_water();
  return true;
}

}  // namespace clamr
