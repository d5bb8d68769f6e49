#pragma once

#include <vector>

#include "comm/phased_job.hpp"
#include "disk/draft.hpp"

namespace belay::detail {

/// The phases that make a .belay file and write all but its seams.
std::vector<Phase> belay_phases(Draft& draft);

}  // namespace belay::detail
