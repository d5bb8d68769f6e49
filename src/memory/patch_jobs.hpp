#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "mallocplus/live_patches.hpp"
#include "memory/pass_job.hpp"

// The jobs of a pass that read or write one piece of a live patch.

namespace belay::detail {

/// Reads `bytes` from `offset` of the patch's elements in a row, and copies them to `copy` unless
/// that is null. A strided patch on the GPU needs one. `gpu` is set for a patch on the GPU, whose
/// kernels also reach pinned memory.
PassJob reading_patch(const ArraySpec& spec, const LivePatch& patch, std::uint64_t offset,
                      std::size_t bytes, std::byte* copy, DeviceContext* gpu);
PassJob writing_patch(const ArraySpec& spec, const LivePatch& patch, std::uint64_t offset,
                      std::span<const std::byte> bytes, DeviceContext* gpu);

/// On the host: moves the bytes of a strided job between its patch and `row`.
void move_strided(const PassJob& job, std::byte* row);
/// Where element number `element` of the job is in its patch.
std::byte* address_in_patch(const PassJob& job, std::uint64_t element);

}  // namespace belay::detail
