#include "mesh/topology.hpp"

namespace clamr {
namespace {

// The square of the same size across a side.
Cell beside(Cell cell, int side) {
  (side < south ? cell.i : cell.j) += side % 2 == 0 ? -1 : 1;
  return cell;
}

// The child of `neighbour` that touches one half of the side across which `neighbour` lies.
Cell touching_child(const Cell& neighbour, int side, int half) {
  const int near = 1 - side % 2;
  return neighbour.child(side < south ? near + 2 * half : half + 2 * near);
}

Border coarser(int half) { return half == 0 ? Border::coarser_low : Border::coarser_high; }

bool lacks_neighbour(const Across& across, int half) {
  return across.border == Border::unknown ||
         (across.border == Border::finer && across.rows[half] == no_cell);
}

}  // namespace

Topology::Topology(const Team& team, State& state)
    : team_(team),
      state_(state),
      hash_(state.registry()),
      halo_(team, state.registry()),
      next_{{{state.registry(), "neighbours/west"},
             {state.registry(), "neighbours/east"},
             {state.registry(), "neighbours/south"},
             {state.registry(), "neighbours/north"}}},
      seams_(state.registry(), "neighbours/seams"),
      seam_of_(state.registry(), "neighbours/seam_of") {}

void Topology::link_own_cells(const Cuts& cuts) {
  const ConstCells cells = state_.cells();
  const Index count = state_.size();
  cells_ = count;
  hash_.build(cells, count);
  std::array<Index*, sides> next{};
  for (int side = 0; side < sides; ++side) next[side] = next_[side].make_room(count);
  Index* seam_of = seam_of_.make_room(count);
  seams_.clear();
  halo_.forget_contacts();

  for (Index row = 0; row < count; ++row) {
    const std::array<Index, sides> around = hash_.around(row);
    for (int side = 0; side < sides; ++side) next[side][row] = around[side];
    seam_of[row] = no_cell;
    if ((around[west] | around[east] | around[south] | around[north]) < 0) {
      add_seam(row, cells[row], cuts);
    }
  }
  most_ghosts_ = halo_.plan();
  state_.set_ghost_rows(most_ghosts_);
}

Across Topology::find_other_level(const Cell& cell, int side) const {
  const Cell neighbour = beside(cell, side);
  if (!state_.grid.contains(neighbour)) return {Border::wall};
  if (cell.level > 0) {
    const Index row = hash_.find(neighbour.parent());
    if (row != no_cell) return {coarser((side < south ? cell.j : cell.i) % 2), {row, no_cell}};
  }
  if (cell.level == state_.grid.levels) return {};
  const Index low = hash_.find(touching_child(neighbour, side, 0));
  const Index high = hash_.find(touching_child(neighbour, side, 1));
  return {low == no_cell && high == no_cell ? Border::unknown : Border::finer, {low, high}};
}

void Topology::add_seam(Index row, const Cell& cell, const Cuts& cuts) {
  seam_of_[row] = static_cast<Index>(seams_.size());
  Stencil& seam = seams_.emplace_back();
  seam.row = row;
  for (int side = 0; side < sides; ++side) {
    Across& across = seam.across[side];
    if (next_[side][row] != no_cell) {
      across = {Border::same, {next_[side][row], no_cell}};
      continue;
    }
    next_[side][row] = row;
    across = find_other_level(cell, side);
    for (int half = 0; half < 2; ++half) {
      if (!lacks_neighbour(across, half)) continue;
      Cell place = beside(cell, side);
      if (cell.level < state_.grid.levels) place = touching_child(place, side, half);
      const int owner = cuts.owner(state_.grid.key(place));
      if (owner != team_.rank()) halo_.add_contact({owner, row});
    }
  }
}

// Searches from the ghost's side, so that ghosts need no place in the hash.
void Topology::link_ghost(Index row, const Cell& ghost) {
  for (int side = 0; side < sides; ++side) {
    const auto facing = [&](Index own) -> Across& {
      return seams_[seam_of_[own]].across[side ^ 1];
    };
    const Cell neighbour = beside(ghost, side);
    if (!state_.grid.contains(neighbour)) continue;
    if (const Index own = hash_.find(neighbour); own != no_cell) {
      facing(own) = {Border::same_ghost, {row, no_cell}};
      continue;
    }
    const Across found = find_other_level(ghost, side);
    if (found.border == Border::finer) {
      for (int half = 0; half < 2; ++half) {
        if (found.rows[half] != no_cell) facing(found.rows[half]) = {coarser(half), {row, no_cell}};
      }
    } else if (found.border != Border::unknown) {
      Across& across = facing(found.rows[0]);
      across.border = Border::finer;
      across.rows[found.border == Border::coarser_low ? 0 : 1] = row;
    }
  }
}

void Topology::link_ghosts() {
  struct Ghost {
    Cell cell;
    Water water;
  };
  const ConstCells cells = state_.cells();
  const ConstFields water = state_.water();
  const Fields ghosts = state_.ghosts();
  halo_.exchange([&](Index row) { return Ghost{cells[row], water[row]}; },
                 [&](Index at, const Ghost& ghost) {
                   ghosts.set(at, ghost.water);
                   link_ghost(cells_ + at, ghost.cell);
                 });
}

void Topology::link_ghosts_without_water() {
  const ConstCells cells = state_.cells();
  halo_.exchange([&](Index row) { return cells[row]; },
                 [&](Index at, const Cell& ghost) { link_ghost(cells_ + at, ghost); });
}

void Topology::refresh_ghosts() {
  const ConstFields water = state_.water();
  const Fields ghosts = state_.ghosts();
  halo_.exchange([&](Index row) { return water[row]; },
                 [&](Index at, const Water& theirs) { ghosts.set(at, theirs); });
}

bool Topology::is_balanced() const {
  for (const Stencil& seam : seams_) {
    for (const Across& across : seam.across) {
      if (lacks_neighbour(across, 0) || lacks_neighbour(across, 1)) return false;
    }
  }
  return true;
}

Neighbours Topology::neighbours() const {
  return {
      .cells = cells_,
      .next = {next_[west].data(), next_[east].data(), next_[south].data(), next_[north].data()},
      .seam_count = static_cast<Index>(seams_.size()),
      .seams = seams_.data(),
      .seam_of = seam_of_.data()};
}

}  // namespace clamr
