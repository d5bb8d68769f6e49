#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "encode/block_kernel.hpp"

namespace belay::detail {

/// The unit that a checksum covers, on every level.
inline constexpr std::size_t block_bytes = std::size_t{64} << 10;

constexpr std::uint64_t block_count(std::uint64_t bytes) {
  return (bytes + block_bytes - 1) / block_bytes;
}

struct NamedKernel {
  std::string_view name;
  BlockKernel run;
  PairKernel run_pair;
  ScatterKernel scatter;
};

/// The kernels that this processor can run, the fastest first. All give the same results.
std::vector<NamedKernel> available_kernels();
const NamedKernel& fastest_kernel();

/// The checksum of at most block_bytes, as BlockResult defines it.
std::uint64_t block_checksum(std::span<const std::byte> block);

/// Copies strided elements into a row of any length.
void gather(StridedBytes from, std::span<std::byte> row);

/// Plain XXH3-64, for headers and other small things.
std::uint64_t xxh3(std::span<const std::byte> bytes, std::uint64_t seed = 0);

/// Orders streaming stores before later ones. Call it once after the last block.
void finish_streaming();

}  // namespace belay::detail
