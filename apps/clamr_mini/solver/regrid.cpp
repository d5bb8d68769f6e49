#include "solver/regrid.hpp"

#include <algorithm>
#include <cstring>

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

// Leaves Mark::coarsen only on whole families that can merge. Returns how many cells there will be,
// or 0 if none changes.
std::uint64_t settle_marks(ConstCells cells, const Neighbours& mesh, Mark* marks) {
  std::uint64_t splits = 0;
  std::uint64_t merges = 0;
  for (Index row = 0; (row = next_marked(marks, row, mesh.cells)) < mesh.cells;) {
    if (marks[row] == Mark::refine) {
      ++splits;
      ++row;
    } else if (begins_mergeable_family(cells, mesh, marks, row)) {
      ++merges;
      row += family;
    } else {
      marks[row++] = Mark::keep;
    }
  }
  return splits + merges == 0 ? 0 : mesh.cells + (family - 1) * (splits - merges);
}

// Writes the new cells, and has the three functions carry the water from `row` to `to`.
void rebuild(ConstCells cells, Index count, const Mark* marks, Cells new_cells, const auto& keep,
             const auto& split, const auto& merge) {
  Index to = 0;
  for (Index row = 0; row < count;) {
    if (marks[row] == Mark::keep) {
      const Index kept = next_marked(marks, row, count) - row;
      std::copy_n(cells.level + row, kept, new_cells.level + to);
      std::copy_n(cells.i + row, kept, new_cells.i + to);
      std::copy_n(cells.j + row, kept, new_cells.j + to);
      keep(row, to, kept);
      row += kept;
      to += kept;
    } else if (marks[row] == Mark::refine) {
      split(row, to);
      for (int which = 0; which < family; ++which) new_cells.set(to++, cells[row].child(which));
      ++row;
    } else {
      merge(row, to);
      new_cells.set(to++, cells[row].parent());
      row += family;
    }
  }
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
  const std::uint64_t count = settle_marks(state.cells(), mesh, marks);
  if (count == 0) return false;
  const ConstFields water = state.water();
  const Cells new_cells = state.next_cells(count);
  const Fields new_water = state.next_water(count);
  rebuild(
      state.cells(), mesh.cells, marks, new_cells,
      [&](Index row, Index to, Index kept) {
        std::copy_n(water.h + row, kept, new_water.h + to);
        std::copy_n(water.u + row, kept, new_water.u + to);
        std::copy_n(water.v + row, kept, new_water.v + to);
      },
      [&](Index row, Index to) {
        const Slopes slopes = seam_slopes(water, mesh.stencil(row));
        for (int which = 0; which < family; ++which) {
          new_water.set(to + which, child_water(water[row], slopes, which));
        }
      },
      [&](Index row, Index to) { new_water.set(to, parent_water(water, row)); });
  state.swap_in_cells();
  state.swap_in_water();
  return true;
}

Index plan_regrid(State& state, const Neighbours& mesh, Mark* marks, Scratch<Descent>& descents) {
  const std::uint64_t count = settle_marks(state.cells(), mesh, marks);
  if (count == 0) return 0;
  const Cells new_cells = state.next_cells(count);
  Descent* descent = descents.make_room(count);
  rebuild(
      state.cells(), mesh.cells, marks, new_cells,
      [&](Index row, Index to, Index kept) {
        for (Index at = 0; at < kept; ++at) descent[to + at] = Descent::of(row + at, Descent::kept);
      },
      [&](Index row, Index to) {
        for (int which = 0; which < family; ++which) descent[to + which] = Descent::of(row, which);
      },
      [&](Index row, Index to) { descent[to] = Descent::of(row, Descent::merged); });
  return static_cast<Index>(count);
}

}  // namespace clamr
