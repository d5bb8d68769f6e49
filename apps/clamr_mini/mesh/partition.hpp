#pragma once

#include <span>
#include <vector>

#include "mesh/state.hpp"
#include "mesh/team.hpp"

namespace clamr {

/// The stretch of the curve that one rank holds.
struct Share {
  std::uint64_t cells = 0;
  Key first = 0;
  /// Whether the first cell's family may begin on an earlier rank, where it could not be merged.
  bool splits_family = false;

  static Share of(const State& state);
};

/// Which rank holds which keys.
class Cuts {
 public:
  Cuts() = default;
  explicit Cuts(std::span<const Share> shares);
  [[nodiscard]] int owner(Key key) const;

 private:
  std::vector<Key> first_keys_;
};

[[nodiscard]] std::uint64_t total_cells(std::span<const Share> shares);
[[nodiscard]] bool needs_rebalancing(std::span<const Share> shares);

/// Collective. Moves cells, which are in the curve's order, so that all ranks have about as many
/// and no family of four is split.
void rebalance(const Team& team, State& state, std::span<const Share> shares);

/// Collective. Puts cells that lie anywhere into the curve's order, within and across ranks.
void sort_along_curve(const Team& team, State& state);

}  // namespace clamr
