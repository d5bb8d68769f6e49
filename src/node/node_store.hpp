#pragma once

#include <memory>

#include "base/log.hpp"
#include "belay/options.hpp"
#include "comm/comm.hpp"
#include "io/file_system.hpp"
#include "io/store.hpp"

namespace belay::detail {

/// Collective. Makes and claims the run's folders, and warns if the nodes are too few for the
/// redundancy. The communicator and the file system must outlive the store.
std::unique_ptr<Store> make_node_store(const Comm& comm, const Options& options, const Log& log,
                                       FileSystem& files);

}  // namespace belay::detail
