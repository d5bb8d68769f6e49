#include "encode/compression.hpp"

#include <blosc.h>

#include "base/fail.hpp"

namespace belay::detail {
namespace {

// Blosc does not shuffle wider elements. Those are usually rows of doubles or floats.
std::size_t shuffle_width(std::size_t element_bytes) {
  if (element_bytes <= BLOSC_MAX_TYPESIZE) return element_bytes;
  if (element_bytes % 8 == 0) return 8;
  return element_bytes % 4 == 0 ? 4 : 1;
}

}  // namespace

std::size_t compress_block(Compression method, std::size_t element_bytes,
                           std::span<const std::byte> block, std::span<std::byte> packed) {
  if (method == Compression::none || block.size() <= BLOSC_MAX_OVERHEAD + 1) return 0;
  const bool lz4 = method == Compression::lz4;
  const char* codec = lz4 ? BLOSC_LZ4_COMPNAME : BLOSC_ZSTD_COMPNAME;
  const int length =
      blosc_compress_ctx(lz4 ? 9 : 2, BLOSC_SHUFFLE, shuffle_width(element_bytes), block.size(),
                         block.data(), packed.data(), block.size() - 1, codec, block.size(), 1);
  if (length < 0) {
    fail(ErrorCode::invalid_argument, "this build of blosc cannot compress with {} (error {})",
         codec, length);
  }
  return static_cast<std::size_t>(length);
}

bool decompress_block(std::span<const std::byte> packed, std::span<std::byte> block) {
  std::size_t length = 0;
  return blosc_cbuffer_validate(packed.data(), packed.size(), &length) == 0 &&
         length == block.size() &&
         blosc_decompress_ctx(packed.data(), block.data(), block.size(), 1) ==
             static_cast<int>(block.size());
}

}  // namespace belay::detail
