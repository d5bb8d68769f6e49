#pragma once

// Plain pointers and values: all that a kernel sees.

#include <array>
#include <cstdint>
#include <cstring>

#include "mesh/grid.hpp"

#ifdef __CUDACC__
#define CLAMR_INLINE __host__ __device__ __forceinline__
#else
#define CLAMR_INLINE [[gnu::always_inline]] inline
#endif

namespace clamr {

/// As std::bit_cast, which not every CUDA compiler offers on the device.
template <class To, class From>
CLAMR_INLINE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// Depth and momenta, or their slopes or fluxes.
struct Water {
  double h = 0;
  double u = 0;
  double v = 0;
};

CLAMR_INLINE Water operator+(Water a, Water b) { return {a.h + b.h, a.u + b.u, a.v + b.v}; }
CLAMR_INLINE Water operator-(Water a, Water b) { return {a.h - b.h, a.u - b.u, a.v - b.v}; }
CLAMR_INLINE Water operator*(double k, Water a) { return {k * a.h, k * a.u, k * a.v}; }

/// 4^-level, without a division.
CLAMR_INLINE double cell_area(std::int32_t level) {
  return same_bits<double>(static_cast<std::uint64_t>(1023 - 2 * level) << 52);
}

template <class Number>
struct FieldsOf {
  Number* h = nullptr;
  Number* u = nullptr;
  Number* v = nullptr;

  CLAMR_INLINE Water operator[](Index row) const { return {h[row], u[row], v[row]}; }
  CLAMR_INLINE void set(Index row, Water water) const {
    h[row] = water.h;
    u[row] = water.u;
    v[row] = water.v;
  }
};
using Fields = FieldsOf<double>;
using ConstFields = FieldsOf<const double>;

template <class Integer>
struct CellsOf {
  Integer* level = nullptr;
  Integer* i = nullptr;
  Integer* j = nullptr;

  CLAMR_INLINE Cell operator[](Index row) const { return {level[row], i[row], j[row]}; }
  CLAMR_INLINE void set(Index row, Cell cell) const {
    level[row] = cell.level;
    i[row] = cell.i;
    j[row] = cell.j;
  }
};
using Cells = CellsOf<std::int32_t>;
using ConstCells = CellsOf<const std::int32_t>;

/// A side's axis is side / 2, and side ^ 1 is its opposite.
enum Side : int { west, east, south, north };
inline constexpr int sides = 4;

/// What lies across one side of a cell.
enum class Border : std::int8_t {
  unknown,
  same,          ///< One of this rank's cells, of the same level.
  same_ghost,    ///< Another rank's cell, of the same level.
  wall,          ///< The edge of the grid.
  coarser_low,   ///< A coarser cell, the lower half of whose side this one touches.
  coarser_high,  ///< The same for the upper half.
  finer,         ///< Two finer cells, the lower one first.
};

struct Across {
  Border border = Border::unknown;
  std::array<Index, 2> rows{no_cell, no_cell};
};

/// A cell and all its neighbours.
struct Stencil {
  Index row = no_cell;
  std::array<Across, sides> across{};
};

/// Most cells are plain: all their borders are Border::same. Kernels treat every cell as plain,
/// without a branch, and then redo the others, the seams, from their stencils.
struct Neighbours {
  Index cells = 0;
  /// For each side and cell, the neighbour if the border is Border::same, or else the cell itself.
  std::array<const Index*, sides> next{};
  Index seam_count = 0;
  const Stencil* seams = nullptr;
  const Index* seam_of = nullptr;  ///< For each cell, its place in `seams`, or no_cell.

  /// Null for a plain cell.
  [[nodiscard]] CLAMR_INLINE const Stencil* seam(Index row) const {
    return seam_of[row] == no_cell ? nullptr : &seams[seam_of[row]];
  }
  [[nodiscard]] CLAMR_INLINE Stencil stencil(Index row) const {
    if (seam_of[row] != no_cell) return seams[seam_of[row]];
    Stencil plain{row};
    for (int side = 0; side < sides; ++side) {
      plain.across[side] = {Border::same, {next[side][row], no_cell}};
    }
    return plain;
  }
};

/// What the next regrid does to a cell.
enum class Mark : std::int8_t { coarsen = -1, keep = 0, refine = 1 };

}  // namespace clamr
