#include "device_kernels.hpp"

namespace belay::bench {
namespace {

__global__ void fill(std::uint32_t* words, std::size_t count, std::uint32_t seed) {
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (auto at = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x; at < count; at += stride) {
    words[at] = pattern_word(at, seed);
  }
}

}  // namespace

cudaError_t fill_pattern(std::uint32_t* words, std::size_t count, std::uint32_t seed,
                         cudaStream_t stream) {
  fill<<<4096, 256, 0, stream>>>(words, count, seed);
  return cudaGetLastError();
}

}  // namespace belay::bench
