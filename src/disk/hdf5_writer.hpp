#pragma once

#include <vector>

#include "disk/draft.hpp"
#include "disk/phased_job.hpp"

namespace belay::detail {

/// The phases that write and publish an HDF5 file, for Threading::caller only. `draft` must outlive
/// them.
std::vector<Phase> hdf5_phases(const Comm& comm, Draft& draft);

}  // namespace belay::detail
