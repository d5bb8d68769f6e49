#pragma once

#include <functional>
#include <vector>

#include "base/comm.hpp"
#include "base/store.hpp"
#include "disk/listing.hpp"

namespace belay::detail {

/// Collective. Rank 0 runs `list`, and all ranks get its entries or its error.
std::vector<Candidate> share_candidates(const Comm& comm,
                                        const std::function<std::vector<ListedCheckpoint>()>& list);

}  // namespace belay::detail
