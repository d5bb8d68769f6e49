#pragma once

#include <vector>

#include "disk/draft.hpp"
#include "disk/phased_job.hpp"

namespace belay::detail {

/// The phases that write and publish a .belay file. `draft` must outlive them.
std::vector<Phase> belay_phases(Draft& draft, Threading threading);

}  // namespace belay::detail
