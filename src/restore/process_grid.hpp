#pragma once

#include <span>
#include <vector>

#include "comm/comm.hpp"
#include "mallocplus/entry.hpp"

namespace belay::detail {

/// Whether both are Cartesian, and differ.
bool is_other_process_grid(std::span<const int> written, std::span<const int> present);

/// A bound array, and what a restore is about to make of it.
struct Resizing {
  Entry* entry = nullptr;  ///< Null on a rank where it is not bound.
  std::uint64_t rows = 0;
  std::uint64_t stored_rows = 0;  ///< Of all ranks.
};

/// Collective, for another process grid. Throws if an array that may be a rank's part of a grid
/// would get another size. All ranks list the same arrays.
void refuse_reshaping(const Comm& comm, std::span<const int> written,
                      std::span<const Resizing> arrays);

}  // namespace belay::detail
