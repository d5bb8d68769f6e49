#pragma once

#include "comm/phased_job.hpp"
#include "disk/draft.hpp"
#include "disk/hdf5/chunks.hpp"
#include "disk/hdf5/skeleton.hpp"

namespace belay::detail {

/// The phases that lay out an HDF5 file and write all but its last seams.
std::vector<Phase> hdf5_phases(Draft& draft);

}  // namespace belay::detail
