#pragma once

#include <cstddef>
#include <span>

#include "mallocplus/entry.hpp"

namespace belay::detail {

/// Runs the stream's save callback into a pooled buffer. Its rows are bytes.
OwnedRows save_stream(Entry& entry);
void load_stream(const StreamCallbacks& callbacks, std::span<const std::byte> bytes);

}  // namespace belay::detail
