#pragma once

#include <functional>
#include <memory>

#include "comm/comm.hpp"
#include "io/store.hpp"
#include "node/part_reader.hpp"

namespace belay::detail {

/// Collective. Reads a snapshot of which each rank has its own image, which `open` opens.
std::unique_ptr<SnapshotReader> make_image_reader(const Comm& comm,
                                                  const std::function<PartReader()>& open);

}  // namespace belay::detail
