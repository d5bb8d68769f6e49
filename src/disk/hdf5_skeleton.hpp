#pragma once

#include <cstdint>
#include <vector>

#include "disk/draft.hpp"

// What rank 0 does alone, with serial HDF5. Its failures then cannot hang the other ranks.

namespace belay::detail {

/// Where the library's own datasets lie in the file.
struct Hdf5Addresses {
  std::int64_t index = 0;
  std::int64_t rows = 0;
};

/// Reserves room for the worst case, then makes all groups, datasets and attributes.
Hdf5Addresses create_hdf5_skeleton(const Draft& draft);
/// Replaces the placeholders in the attributes.
void store_hdf5_digests(const Draft& draft);

/// The elements of one chunk of a compressed array, and of one collective write.
struct Hdf5Cuts {
  std::vector<std::uint64_t> chunk_shape;  ///< Empty if the dataset is contiguous.
  std::uint64_t chunk_elements = 1;
  std::uint64_t piece_elements = 1;
};
Hdf5Cuts hdf5_cuts(const Draft& draft, std::size_t array);

}  // namespace belay::detail
