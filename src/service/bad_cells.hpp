#pragma once

#include "belay/verdict.hpp"
#include "service/job.hpp"

namespace belay::detail {

/// Collective, and part of a section. Looks at these names again, and adds to the fault how far
/// each fails its checks. A rank whose arrays have passed gives none.
void add_bad_cells(Job& job, std::span<Entry* const> entries, Fault& fault);

}  // namespace belay::detail
