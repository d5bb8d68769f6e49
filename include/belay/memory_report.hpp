#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "belay/array_options.hpp"
#include "belay/export.hpp"

namespace belay {

struct ArrayUsage {
  std::string name{};
  Flags flags{};
  bool owned = false;
  std::uint64_t bytes = 0;  ///< Rows and ghost rows.
  std::uint64_t capacity_bytes = 0;
  std::uint64_t peak_bytes = 0;  ///< For a bound array, the most that belay has seen.
};

/// The pool holds the registry's own arrays and all snapshots.
struct PoolUsage {
  std::uint64_t used_bytes = 0;
  std::uint64_t idle_bytes = 0;  ///< Waiting to be used again.
  std::uint64_t peak_used_bytes = 0;
  std::uint64_t peak_bytes = 0;      ///< Used and idle together.
  std::uint64_t allocations = 0;     ///< Calls to the allocator. Stands still in steady state.
  std::uint64_t snapshot_bytes = 0;  ///< The part of used_bytes that memory.budget counts.
  std::uint64_t peak_snapshot_bytes = 0;
};

/// One rank's memory.
struct MemoryReport {
  std::vector<ArrayUsage> arrays{};  ///< By name.
  PoolUsage pool{};
  PoolUsage device_pool{};
  PoolUsage pinned_pool{};  ///< Host memory for the copies of device arrays.
};

/// A table for people.
BELAY_API std::string to_string(const MemoryReport& report);

}  // namespace belay
