#pragma once

#include "disk/checkpoint_file.hpp"
#include "disk/native/index.hpp"

namespace belay::detail {

/// See CheckpointFile::verify.
std::vector<CheckpointDamage> find_damage(Index& index, const ProgressCallback& progress,
                                          std::size_t most);

}  // namespace belay::detail
