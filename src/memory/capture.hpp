#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "mallocplus/entry_table.hpp"
#include "memory/bad_element.hpp"
#include "memory/budget.hpp"
#include "memory/declared_sums.hpp"
#include "memory/pass.hpp"
#include "memory/snapshot.hpp"

// Local halves of a verdict and a snapshot.

namespace belay::detail {

struct CaptureOptions {
  const Budget& budget;
  bool checksums = true;
  /// How many more bytes the snapshot may hold on the GPU.
  std::uint64_t device_room = UINT64_MAX;
  /// Leaves the data where it is. The snapshot is then good only while that stays unchanged.
  bool borrows = false;
  DeclaredSums* sums = nullptr;  ///< Are added to.
  bool takes_loans = true;
};

/// What a capture found, and where it put the device arrays.
struct Captured {
  std::optional<Fault> bad;
  /// Some did not fit in the room or on the GPU, and were copied to the host at once.
  bool overflowed = false;
};

/// Runs the arrays' checks, and returns the first element that fails.
std::optional<Fault> check_entries(Pass& pass, std::span<Entry* const> entries,
                                   DeclaredSums* sums = nullptr);

/// Adds the entries to `snapshot`, and runs their checks in the same pass. The snapshot is complete
/// even if a check fails; after an exception it is good only for clearing.
Captured capture_entries(Pass& pass, std::span<Entry* const> entries, const CaptureOptions& options,
                         Snapshot& snapshot);

}  // namespace belay::detail
