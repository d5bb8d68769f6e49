#pragma once

// A field is stored as several arrays, and is shown as one.

#include "output.hpp"

namespace belay::tool {

/// False for the table and the grid of a field.
bool is_shown(const StoredArray& array);
/// That of the field or, with `of_patches`, also that of the patches whose data this is.
std::string shown_name(const StoredArray& array, bool of_patches = false);

/// The elements in a cell that one place of a stretch counts.
std::size_t lanes_of(const StoredArray& array);
CellIndex cell_at(const FieldOptions& field, std::uint64_t place);
/// Whether their stretches mean the same cells.
bool lie_alike(const FieldOptions& one, const FieldOptions& other);

Json json_of(const FieldOptions& field);
/// For example "float64 field [26 x 24 x 14] from (1, 1, 1) of rho, E".
std::string kind_of_field(const StoredArray& array);

}  // namespace belay::tool
