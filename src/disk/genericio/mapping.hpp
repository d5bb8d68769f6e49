#pragma once

#include "disk/genericio/format.hpp"
#include "disk/native/layout.hpp"

// Between GenericIO's tables and belay's arrays and attributes.

namespace belay::detail::gio {

/// What a file of these tables holds.
Catalog catalog_of(const Tables& tables);

/// The arrays that are columns, which is all but the replicated ones, in the order of a file.
std::vector<std::size_t> column_arrays(const Catalog& catalog);

/// The way back, with the rows of each rank. Leaves the ranks' starts at 0.
Tables tables_of(const Catalog& catalog, std::span<const std::uint64_t> rows);

}  // namespace belay::detail::gio
