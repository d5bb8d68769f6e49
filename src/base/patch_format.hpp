#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/array_spec.hpp"

// Below the ring, the patches named NAME are two arrays with the flag `keyed`. NAME/data has their
// elements, one patch after another. NAME/table has a row of 64-bit words for each.

namespace belay::detail {

/// The words of a table's row.
namespace patch_row {
inline constexpr std::size_t key = 0;
inline constexpr std::size_t offset = 1;  ///< In elements.
inline constexpr std::size_t shape = 2;   ///< And one more for each further dimension.
}  // namespace patch_row

inline std::size_t patch_row_words(const ArraySpec& set) {
  return patch_row::shape + set.patches.dimensions;
}

SpecPtr patch_data_spec(const ArraySpec& set);
SpecPtr patch_table_spec(const ArraySpec& set);

/// What a registry has under one name, and where its arrays are among the stored ones.
struct StoredName {
  SpecPtr spec;
  std::size_t array = 0;
  std::size_t table = 0;  ///< Only for patches.
};

/// Both lists are in the order of their names. Throws ErrorCode::damaged if keyed arrays do not
/// pair up.
std::vector<StoredName> stored_names(std::span<const SpecPtr> arrays);

}  // namespace belay::detail
