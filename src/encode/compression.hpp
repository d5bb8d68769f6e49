#pragma once

#include <cstddef>
#include <span>

#include "belay/options.hpp"

namespace belay::detail {

/// Shuffles and compresses one block into `packed`, which is at least as long. Returns the packed
/// length, or 0 if that would not be shorter. The same input always gives the same output.
std::size_t compress_block(Compression method, std::size_t element_bytes,
                           std::span<const std::byte> block, std::span<std::byte> packed);

/// Whether `packed` was sound and filled `block` exactly.
[[nodiscard]] bool decompress_block(std::span<const std::byte> packed, std::span<std::byte> block);

}  // namespace belay::detail
