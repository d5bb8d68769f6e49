#pragma once

#include <cstdint>
#include <vector>

#include "comm/comm.hpp"
#include "io/store.hpp"
#include "memory/saved_patches.hpp"

namespace belay::detail {

/// One name of patches in a stored snapshot, and what this rank wants of it.
struct PatchRead {
  const StoredName& stored;
  SpecPtr wanted;
  /// The rows of the table that this rank reads. The ranks' shares cover it once.
  RowRange share;
  /// The patches that this rank gets; if null, its share.
  const std::vector<std::uint64_t>* keys = nullptr;
  bool may_leave_some = false;
  bool reads_data = true;
};

/// Collective. Each rank reads and verifies its share, and passes the patches on to those who want
/// them. So no byte is read twice, and no rank sees more of the table than its part.
SavedPatchesPtr read_patches(const Comm& comm, SnapshotReader& reader, Spaces& spaces,
                             const PatchRead& read);

}  // namespace belay::detail
