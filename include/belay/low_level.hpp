#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "belay/export.hpp"

/// For putting another checkpoint interface on top of belay. Not part of belay.hpp.
namespace belay {

class Service;
struct NodeOptions;

/// Local. Whether this is plain memory of a GPU. It starts no CUDA in a process that uses none.
BELAY_API bool is_on_device(const void* address);

/// Local. Verifies this rank's part of one array in one of Service::snapshots(), and only then
/// copies it to `destination`, which has its size and may be on the GPU. A compressed snapshot is
/// unpacked for this, outside the budget. If the array is damaged, unknown or of another size, it
/// throws and leaves `destination` as it was.
BELAY_API void read_from_snapshot(Service& service, std::uint64_t id, std::string_view array,
                                  std::span<std::byte> destination);

/// Local, and all ranks call it or none. Forgets the snapshot that begin_snapshot has begun, if
/// any.
BELAY_API void cancel_snapshot(Service& service);

/// Local. Tells `belay run` that the application is getting on, although it makes no other call.
/// Returns, on one rank, whether a stop has been asked for, which the next snapshot would answer.
BELAY_API bool report_progress(Service& service);
/// Local. While it `holds`, `belay run` does not end a program whose stop is on disk. This is for
/// one that writes more of its own after a snapshot, and never asks for stop_reason().
BELAY_API void hold_stop(Service& service, bool holds);

/// Collective, before the run begins. Gives the service one more set of node copies, with its own
/// redundancy, NodeOptions::run_name and kept snapshots, and returns its number. They count from
/// 0, which is that of Options::node if that is on. Rollbacks and resume look at all of them.
BELAY_API int add_node_store(Service& service, const NodeOptions& options);
/// Collective. Saves to Level::node go to this one from now on. Resuming from one selects it.
BELAY_API void select_node_store(Service& service, int number);
/// Local.
BELAY_API int selected_node_store(const Service& service);

}  // namespace belay
