#include "encode/block_pass.hpp"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif
#include <xxhash.h>
#include <algorithm>

namespace belay::detail {
namespace {

bool has_avx2() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") != 0;
#else
  return false;
#endif
}

}  // namespace

std::vector<NamedKernel> available_kernels() {
  std::vector<NamedKernel> kernels;
  if (has_avx2()) kernels.push_back({"avx2", run_block_avx2, run_pair_avx2, scatter_avx2});
  kernels.push_back({"baseline", run_block_baseline, run_pair_baseline, scatter_baseline});
  return kernels;
}

const NamedKernel& fastest_kernel() {
  static const NamedKernel fastest = available_kernels().front();
  return fastest;
}

std::uint64_t block_checksum(std::span<const std::byte> block) {
  return fastest_kernel()
      .run({block.data(), nullptr, block.size(), true, false, Lane::none, 0, 0})
      .checksum;
}

void gather(StridedBytes from, std::span<std::byte> row) {
  for (std::size_t at = 0; at < row.size(); at += block_bytes, from.offset += block_bytes) {
    fastest_kernel().run({nullptr, &row[at], std::min(block_bytes, row.size() - at), false, false,
                          Lane::none, 0, 0, nullptr, &from});
  }
}

std::uint64_t xxh3(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

void finish_streaming() {
#if defined(__SSE2__)
  _mm_sfence();
#endif
}

}  // namespace belay::detail
