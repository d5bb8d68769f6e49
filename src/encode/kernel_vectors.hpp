#pragma once

// What the parts of the kernel share. See block_kernel_body.hpp for why all of it is static.

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#include <cstring>

#include "encode/block_kernel.hpp"

namespace belay::detail {

#if defined(__AVX2__)
static constexpr std::size_t vector_bytes = 32;
#else
static constexpr std::size_t vector_bytes = 16;
#endif
static constexpr std::size_t line_bytes = 64;
static constexpr std::size_t piece_bytes = 1024;
static constexpr std::size_t most_pieces = 64;

using Bits [[gnu::vector_size(vector_bytes)]] = long long;

static inline void stream_store(std::byte* destination, Bits bits) {
#if defined(__AVX2__)
  _mm256_stream_si256(reinterpret_cast<__m256i*>(destination), bits);
#elif defined(__SSE2__)
  _mm_stream_si128(reinterpret_cast<__m128i*>(destination), bits);
#else
  std::memcpy(destination, &bits, sizeof bits);
#endif
}

enum class Copy { none, cached, streaming };

template <Copy copy>
static inline void copy_line(const std::byte* source, std::byte* destination) {
  for (std::size_t at = 0; at < line_bytes; at += vector_bytes) {
    Bits bits;
    std::memcpy(&bits, source + at, sizeof bits);
    if constexpr (copy == Copy::streaming) {
      stream_store(destination + at, bits);
    } else {
      std::memcpy(destination + at, &bits, sizeof bits);
    }
  }
}

}  // namespace belay::detail
