#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace belay::bench {

/// Small enough that any two words in a row are a finite double.
#if defined(__CUDACC__)
__host__ __device__
#endif
    inline std::uint32_t
    pattern_word(std::size_t index, std::uint32_t seed) {
  return static_cast<std::uint32_t>((index * 2654435761U) + seed) & 0x3fffffffU;
}

cudaError_t fill_pattern(std::uint32_t* words, std::size_t count, std::uint32_t seed,
                         cudaStream_t stream);

/// Each number becomes the mean of those `reach` before and after it, in a ring.
cudaError_t smooth(const double* from, double* to, std::size_t count, std::size_t reach,
                   cudaStream_t stream);

}  // namespace belay::bench
