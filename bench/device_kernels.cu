#include "device_kernels.hpp"

namespace belay::bench {
namespace {

__global__ void fill(std::uint32_t* words, std::size_t count, std::uint32_t seed) {
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (auto at = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x; at < count; at += stride) {
    words[at] = pattern_word(at, seed);
  }
}

__global__ void take_means(const double* from, double* to, std::size_t count, std::size_t reach) {
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (auto at = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x; at < count; at += stride) {
    to[at] = (from[at < reach ? at + count - reach : at - reach] +
              from[at + reach < count ? at + reach : at + reach - count]) /
             2;
  }
}

}  // namespace

cudaError_t fill_pattern(std::uint32_t* words, std::size_t count, std::uint32_t seed,
                         cudaStream_t stream) {
  fill<<<4096, 256, 0, stream>>>(words, count, seed);
  return cudaGetLastError();
}

cudaError_t smooth(const double* from, double* to, std::size_t count, std::size_t reach,
                   cudaStream_t stream) {
  take_means<<<4096, 256, 0, stream>>>(from, to, count, reach);
  return cudaGetLastError();
}

}  // namespace belay::bench
