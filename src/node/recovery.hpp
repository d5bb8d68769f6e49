#pragma once

#include <filesystem>
#include <memory>

#include "base/log.hpp"
#include "io/store.hpp"
#include "node/shelf.hpp"

namespace belay::detail {

/// Collective. Checks every byte of an edition. Unless all is sound and in its place, it writes the
/// snapshot anew into a free slot, so that the old parts stay until their successors are committed.
/// To make room, it may give up older editions beyond `keep`.
std::unique_ptr<SnapshotReader> recover(const NodeSetting& setting, Shelf& shelf,
                                        const Edition& edition, int keep,
                                        const std::filesystem::path& shown_path, const Log& log);

}  // namespace belay::detail
