#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "mallocplus/entry_table.hpp"
#include "memory/budget.hpp"
#include "memory/pass.hpp"
#include "memory/snapshot.hpp"

// Local halves of a verdict and a snapshot.

namespace belay::detail {

struct BadElement {
  std::string array;
  std::uint64_t index = 0;
  std::string problem;                 ///< Such as "is NaN".
  std::optional<std::uint64_t> key{};  ///< Of the patch, within which the index then counts.
};

struct CaptureOptions {
  const Budget& budget;
  bool checksums = true;
  /// How many more bytes the snapshot may hold on the GPU.
  std::uint64_t device_room = UINT64_MAX;
};

/// What a capture found, and where it put the device arrays.
struct Captured {
  std::optional<BadElement> bad;
  /// Some did not fit in the room or on the GPU, and were copied to the host at once.
  bool overflowed = false;
};

/// Runs the arrays' checks, and returns the first element that fails.
std::optional<BadElement> check_entries(Pass& pass, std::span<Entry* const> entries);

/// Adds the entries to `snapshot`, and runs their checks in the same pass. The snapshot is complete
/// even if a check fails; after an exception it is good only for clearing.
Captured capture_entries(Pass& pass, std::span<Entry* const> entries, const CaptureOptions& options,
                         Snapshot& snapshot);

}  // namespace belay::detail
