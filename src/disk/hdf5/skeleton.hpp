#pragma once

#include <cstdint>
#include <vector>

#include "disk/draft.hpp"

// What rank 0 does alone, with serial HDF5. Its failures then cannot hang the other ranks.

namespace belay::detail {

/// Where each contiguous array lies in the file, and then the index and the table of rows.
using Hdf5Addresses = std::vector<std::int64_t>;

/// Reserves room for the worst case, then makes all groups, datasets and attributes.
Hdf5Addresses create_hdf5_skeleton(Draft& draft);
/// Replaces the placeholders in the attributes.
void store_hdf5_digests(const Draft& draft);

}  // namespace belay::detail
