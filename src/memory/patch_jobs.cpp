#include "memory/patch_jobs.hpp"

#include <algorithm>
#include <cstring>

#include "device/strided_kernel.hpp"

namespace belay::detail {

std::byte* address_in_patch(const PassJob& job, std::uint64_t element) {
  const LivePatch& patch = *job.patch;
  return patch.data + strided_kernel::offset_of((job.patch_offset / job.spec->row_bytes) + element,
                                                patch.extents, patch.strides(), patch.dimensions);
}

void move_strided(const PassJob& job, std::byte* row) {
  const LivePatch& patch = *job.patch;
  const std::uint64_t size = job.spec->row_bytes;
  const std::uint64_t* const strides = patch.strides();
  std::size_t outer = patch.dimensions;
  std::uint64_t run_bytes = size;
  while (outer > 1 && strides[outer - 1] == run_bytes) run_bytes *= patch.extents[--outer];

  std::array<std::uint64_t, limits::patch_dimensions> indices{};
  std::uint64_t runs_before = job.patch_offset / run_bytes;
  std::byte* run = patch.data;
  for (std::size_t dimension = outer; dimension-- > 0; runs_before /= patch.extents[dimension]) {
    indices[dimension] = runs_before % patch.extents[dimension];
    run += indices[dimension] * strides[dimension];
  }
  std::uint64_t skipped = job.patch_offset % run_bytes;
  for (std::uint64_t left = job.source.size();; skipped = 0) {
    const std::uint64_t bytes = std::min(left, run_bytes - skipped);
    if (job.striding == Striding::gather) {
      std::memcpy(row, run + skipped, bytes);
    } else {
      std::memcpy(run + skipped, row, bytes);
    }
    row += bytes;
    left -= bytes;
    if (left == 0) return;
    std::size_t dimension = outer - 1;
    for (; indices[dimension] + 1 == patch.extents[dimension]; --dimension) {
      run -= std::exchange(indices[dimension], 0) * strides[dimension];
    }
    ++indices[dimension];
    run += strides[dimension];
  }
}

}  // namespace belay::detail
