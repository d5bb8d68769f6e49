#pragma once

#include <optional>

#include "belay/verdict.hpp"
#include "memory/snapshot.hpp"

namespace belay::detail {

/// Local. Compares the results of a step and of its replay bit for bit, padding aside, and names
/// the first difference in the order of the arrays' names.
std::optional<Fault> replay_difference(const Snapshot& first, const Snapshot& second);

}  // namespace belay::detail
