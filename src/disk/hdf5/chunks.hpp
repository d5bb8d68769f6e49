#pragma once

#include "disk/draft.hpp"
#include "disk/hdf5/field_grids.hpp"

// Compressed datasets. Only HDF5 can place their chunks, so they go through its collective writes.

namespace belay::detail {

/// The elements of one chunk of an array, and of one collective write.
struct Hdf5Cuts {
  std::vector<std::uint64_t> chunk_shape;  ///< Empty if the dataset is contiguous.
  std::uint64_t chunk_elements = 1;
  std::uint64_t piece_elements = 1;
};

Hdf5Cuts hdf5_cuts(const Draft& draft, std::size_t array);
std::vector<std::uint64_t> hdf5_shape(const Catalog& catalog, std::size_t array);

/// Verified bytes of one view's extent, from front to back. Good until the next call.
using TakeBytes = std::function<std::span<const std::byte>(
    std::size_t view, std::size_t array, std::uint64_t offset, std::size_t length)>;

/// Collective.
void write_hdf5_chunks(const Comm& comm, const Draft& draft, FieldGrids& grids,
                       const TakeBytes& take);
/// Local, once the file is complete. Their seams are not known, so it reads back all of this
/// rank's.
void check_hdf5_chunks(const Draft& draft);

}  // namespace belay::detail
