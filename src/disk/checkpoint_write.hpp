#pragma once

#include "comm/phased_job.hpp"
#include "disk/draft.hpp"

namespace belay::detail {

/// The phases that write, read back and publish a checkpoint of either format. Those of HDF5 are
/// for the caller's thread. After a failure, discard the draft, which must outlive them.
std::vector<Phase> checkpoint_phases(Draft& draft);

/// Collective. Runs them at once.
void write_now(const Comm& comm, const std::function<WriteOrder(SaveFlags&)>& order);

}  // namespace belay::detail
