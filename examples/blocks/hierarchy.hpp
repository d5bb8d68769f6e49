#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <map>
#include <vector>

// Upwind advection on a periodic square of blocks, some of which are covered by a block twice as
// fine. It knows nothing of belay.

namespace blocks {

using Key = std::uint64_t;

inline constexpr int blocks_per_side = 8;
inline constexpr Key block_count = Key{blocks_per_side} * blocks_per_side;
/// Of a block, on each level.
inline constexpr std::array<int, 2> cells_per_side{8, 16};

/// A square of cells inside one layer of ghost cells.
struct Block {
  explicit Block(int cells_in_a_row)
      : side(cells_in_a_row), values(static_cast<std::size_t>(side + 2) * (side + 2)) {}
  double& at(int row, int column) { return values[((row + 1) * (side + 2)) + column + 1]; }

  int side;
  std::vector<double> values;
  std::uint64_t version = 0;
};

using Level = std::map<Key, Block>;

class Hierarchy {
 public:
  explicit Hierarchy(MPI_Comm comm);

  /// A bump on a flat background.
  void initialise();
  /// The blocks of a level that this rank is to have, going by `refined`.
  [[nodiscard]] std::vector<Key> my_keys(int level) const;

  // Collective.
  void advance_coarse();
  /// Half a step. Beside coarse blocks it takes their values from before advance_coarse().
  void advance_fine();
  void average_down();
  /// Refines around the bump, and moves blocks so that all ranks have about as much work.
  void regrid();
  /// A hash of all cells, the same on any number of ranks.
  [[nodiscard]] std::uint64_t digest();

  /// The box list, in order and the same on all ranks.
  std::vector<Key> refined;
  std::array<Level, 2> levels;

 private:
  [[nodiscard]] bool is_refined(Key key) const;
  [[nodiscard]] std::vector<int> owners() const;
  [[nodiscard]] std::vector<double> share_edges(int level);
  void advect(Block& block);
  void migrate(const std::vector<int>& from, const std::vector<int>& to);

  MPI_Comm comm_;
  int rank_ = 0;
  int ranks_ = 1;
  std::uint64_t changes_ = 0;
  std::vector<double> coarse_edges_;
};

}  // namespace blocks
