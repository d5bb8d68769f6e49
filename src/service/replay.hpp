#pragma once

#include <optional>

#include "base/manifest.hpp"
#include "belay/verdict.hpp"

namespace belay::detail {

/// Local. Compares the results of a step and of its replay bit for bit, padding aside, and names
/// the first difference in the order of the arrays' names.
std::optional<Fault> replay_difference(const SnapshotView& first, const SnapshotView& second);

}  // namespace belay::detail
