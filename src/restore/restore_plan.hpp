#pragma once

#include <span>
#include <vector>

#include "base/array_spec.hpp"
#include "belay/checkpoint.hpp"
#include "mallocplus/entry_table.hpp"

// Which stored arrays a restore takes, and as what. Local.

namespace belay::detail {

struct PlannedArray {
  std::size_t stored = 0;  ///< Its place in the checkpoint.
  SpecPtr spec;            ///< What it will be in the registry.
  bool zeros = false;      ///< Only its size is restored.
};

/// What arrays that are cut alike have in common.
const std::string& cut_key(const ArraySpec& spec);

/// `is_recut(key)` says whether a rank gets other rows of a layout than it wrote. Throws one error
/// that names every array which the options refuse.
std::vector<PlannedArray> plan_restart(std::span<const SpecPtr> stored, const EntryTable& table,
                                       const RestoreOptions& options, bool same_ranks,
                                       const std::function<bool(const std::string&)>& is_recut);

/// As a rollback from memory would do it.
std::vector<PlannedArray> plan_rollback(std::span<const SpecPtr> stored, EntryTable& table);

}  // namespace belay::detail
