#pragma once

#include <filesystem>
#include <memory>

#include "base/log.hpp"
#include "io/store.hpp"
#include "node/slot_table.hpp"

namespace belay::detail {

/// Collective. Checks every byte of a copy. Unless all is sound and in its place, it writes the
/// snapshot anew into a free slot, so that the old parts stay until their successors are committed.
/// To make room, it may give up older copies beyond `keep`.
std::unique_ptr<SnapshotReader> recover(const NodeSetting& setting, SlotTable& slots,
                                        const SlotCopy& copy, int keep,
                                        const std::filesystem::path& shown_path, const Log& log);

}  // namespace belay::detail
