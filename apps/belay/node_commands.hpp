#pragma once

#include <string>
#include <vector>

#include "belay/node_copies.hpp"
#include "output.hpp"

// The node level's share of list and verify.

namespace belay::tool {

/// The checkpoints at a path where `runs` were found. A file of a slot is not one.
std::vector<ListedCheckpoint> checkpoints_beside(const std::vector<NodeRun>& runs,
                                                 const std::filesystem::path& path);

/// Adds to the JSON list and to the table. Returns whether all headers are sound.
bool list_node_copies(const std::vector<NodeRun>& runs, Json& items,
                      std::vector<std::vector<std::string>>& rows);

/// Adds an item per run, and without `json` prints it. Returns whether all are sound.
bool report_node_damage(const std::vector<NodeRun>& runs, Json& items, bool json);

}  // namespace belay::tool
