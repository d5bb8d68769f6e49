#pragma once

#include <memory>

#include "base/comm.hpp"
#include "base/log.hpp"
#include "base/store.hpp"
#include "belay/options.hpp"
#include "disk/file_system.hpp"

namespace belay::detail {

/// Collective. Makes and locks the run's folders, and warns if the nodes are too few for the
/// redundancy. The communicator and the file system must outlive the store. A save that is not in
/// the background is still ended by advance().
std::unique_ptr<Store> make_node_store(const Comm& comm, const Options& options, const Log& log,
                                       FileSystem& files);

}  // namespace belay::detail
