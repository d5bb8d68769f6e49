#pragma once

#include "base/patch_format.hpp"
#include "comm/comm.hpp"
#include "io/store.hpp"
#include "mallocplus/entry.hpp"
#include "memory/patch_delivery.hpp"
#include "memory/saved_patches.hpp"

namespace belay::detail {

/// What this rank wants of one name of patches, or of one field.
struct WantedPatches {
  SpecPtr spec;
  PatchSet* target = nullptr;  ///< Null if the name is not registered.
  /// If both are null it gets its share or, of a field that cannot allocate, the boxes that it has.
  const std::vector<std::uint64_t>* keys = nullptr;
  const std::vector<BoxInfo>* boxes = nullptr;
  bool may_leave_some = false;
  bool may_keep_unsaved = false;
  bool reads_data = true;
  /// Verifies now, and reads again into the patches themselves, if those are on the host.
  bool reads_in_place = false;
};

struct FetchedPatches {
  SavedPatchesPtr saved;
  PatchDelivery::Filler filler{};  ///< If they are read in place. It is collective.
  bool is_partial = false;  ///< Some cells were saved and not wanted, or the other way round.
};

/// Collective. These rows of the table. The ranks' shares cover it once.
PatchTable read_share(const Comm& comm, SnapshotReader& reader, const StoredName& stored,
                      RowRange share);

/// Collective. No byte is read twice, and no rank sees much more of the table than its part.
FetchedPatches read_patches(const Comm& comm, const std::shared_ptr<SnapshotReader>& reader,
                            Spaces& spaces, const StoredName& stored, RowRange share,
                            const WantedPatches& wanted);

/// Collective. A field from a snapshot in memory, cut into the boxes that the entry has now.
SavedPatchesPtr recut_field(const Comm& comm, Entry& entry, const SavedPatches& saved,
                            DeviceContext* gpu);

}  // namespace belay::detail
