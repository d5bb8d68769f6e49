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
inline PassJob reading_patch(const ArraySpec& spec, const LivePatch& patch, std::uint64_t offset,
                             std::size_t bytes, std::byte* copy, DeviceContext* gpu) {
  const Space space = gpu != nullptr ? Space::device : Space::host;
  return {.spec = &spec,
          .source = {patch.is_strided ? patch.data : patch.data + offset, bytes},
          .destination = copy,
          .striding = patch.is_strided ? Striding::gather : Striding::none,
          .source_space = space,
          .destination_space = space,
          .gpu = gpu,
          .patch = &patch,
          .patch_offset = offset};
}

inline PassJob writing_patch(const ArraySpec& spec, const LivePatch& patch, std::uint64_t offset,
                             std::span<const std::byte> bytes, DeviceContext* gpu) {
  PassJob job = reading_patch(spec, patch, offset, bytes.size(), nullptr, gpu);
  job.source = bytes;
  if (patch.is_strided) {
    job.striding = Striding::scatter;
  } else {
    job.destination = patch.data + offset;
  }
  return job;
}

/// On the host: moves the bytes of a strided job between its patch and `row`.
void move_strided(const PassJob& job, std::byte* row);
/// Where element number `element` of the job is in its patch.
std::byte* address_in_patch(const PassJob& job, std::uint64_t element);

}  // namespace belay::detail
