#pragma once

#include <string>

#include "mesh/state.hpp"
#include "mesh/team.hpp"

namespace clamr {

/// Collective. The MD5 of the global arrays level, i, j, H, U and V, one after another, in
/// hexadecimal. They pass through rank 0 in small pieces.
std::string digest_of(const Team& team, const State& state);

}  // namespace clamr
