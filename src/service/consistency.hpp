#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/mix.hpp"
#include "belay/options.hpp"
#include "belay/verdict.hpp"
#include "comm/comm.hpp"
#include "memory/snapshot.hpp"

// What must hold between arrays and between ranks for a snapshot to be restorable anywhere.

namespace belay::detail {

/// Local. Throws unless the arrays of each layout have the same rows, in whole granules.
/// `workspace` is only kept from call to call.
void require_whole_layouts(const Manifest& manifest, std::vector<const ArrayExtent*>& workspace);

/// Local. Throws unless the patches of each layout have the same keys.
void require_same_keys(const Snapshot& snapshot);

/// Local. A hash of the replicated arrays.
std::uint64_t replica_hash(const Snapshot& snapshot);
/// Local but for one broadcast. This rank's first replicated array that is not as on rank 0.
std::optional<Fault> differing_replica(const Comm& comm, const Snapshot& snapshot);

/// Collective. Throws the first difference between a rank's `items` and those of rank 0.
struct Registered {
  std::string array;  ///< Empty for a check.
  std::string signature;
};
[[noreturn]] void throw_first_difference(const Comm& comm, std::vector<Registered> items);

/// Collective. Throws for the first option that is not as on rank 0.
void require_same_options(const Comm& comm, const Options& options);

}  // namespace belay::detail
