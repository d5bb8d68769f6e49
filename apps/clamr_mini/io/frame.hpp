#pragma once

#include <filesystem>

#include "mesh/state.hpp"
#include "mesh/team.hpp"

namespace clamr {

/// Collective. Writes `folder`/frame-<step>.png: the depth, from dark where it is least to light
/// where it is greatest, under the mesh. Ranks share only pixels, of which there are at most 4 Mi.
void write_frame(const Team& team, const State& state, const std::filesystem::path& folder,
                 std::int64_t step);

}  // namespace clamr
