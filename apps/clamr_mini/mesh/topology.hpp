#pragma once

#include "mesh/cell_hash.hpp"
#include "mesh/halo.hpp"
#include "mesh/partition.hpp"
#include "mesh/state.hpp"

namespace clamr {

/// Who touches whom. All of it is scratch, worked out from the cells' positions.
class Topology {
 public:
  Topology(const Team& team, State& state);

  /// Local. Links this rank's cells to each other, and makes room for ghosts.
  void link_own_cells(const Cuts& cuts);
  /// With all peers, after any rank has linked its cells. Fetches the ghosts with their water and
  /// links them in.
  void link_ghosts();
  /// The same for water that the host cannot reach.
  void link_ghosts_without_water();
  /// With all peers. Fetches the ghosts' water.
  void refresh_ghosts();
  /// Whether each of this rank's cells has found neighbours within one level of its own.
  [[nodiscard]] bool is_balanced() const;

  [[nodiscard]] Neighbours neighbours() const;
  [[nodiscard]] Halo& halo() { return halo_; }
  /// Own cells, and the room for ghosts.
  [[nodiscard]] Index rows_with_ghosts() const { return cells_ + most_ghosts_; }

 private:
  [[nodiscard]] Across find_other_level(const Cell& cell, int side) const;
  void add_seam(Index row, const Cell& cell, const Cuts& cuts);
  void link_ghost(Index row, const Cell& ghost);

  const Team& team_;
  State& state_;
  CellHash hash_;
  Halo halo_;
  std::array<Scratch<Index>, sides> next_;
  Scratch<Stencil> seams_;
  Scratch<Index> seam_of_;
  Index cells_ = 0;
  Index most_ghosts_ = 0;
};

}  // namespace clamr
