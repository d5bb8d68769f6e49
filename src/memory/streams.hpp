#pragma once

#include <cstddef>
#include <span>

#include "mallocplus/entry.hpp"
#include "memory/budget.hpp"

namespace belay::detail {

/// Runs the stream's save callback into a pooled buffer. Its rows are bytes.
OwnedRows save_stream(Entry& entry, const Budget& budget);
void load_stream(const StreamCallbacks& callbacks, std::span<const std::byte> bytes);

}  // namespace belay::detail
