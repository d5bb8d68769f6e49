#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/strides.hpp"
#include "mallocplus/live_patches.hpp"
#include "memory/pass_job.hpp"
#include "memory/saved_patches.hpp"

// The jobs of a pass that read or write one piece of a live patch.

namespace belay::detail {

/// Reads the piece, and copies it to `copy` unless that is null. `gpu` is set for a patch on the
/// GPU, whose kernels also reach pinned memory.
inline PassJob reading_patch(const ArraySpec& spec, const LivePatch& patch, const PieceCut& cut,
                             std::byte* copy, DeviceContext* gpu) {
  const Space space = gpu != nullptr ? Space::device : Space::host;
  return {.spec = &spec,
          .source = {patch.is_strided ? patch.data : patch.data + cut.offset, cut.bytes},
          .destination = copy,
          .source_space = space,
          .destination_space = space,
          .gpu = gpu,
          .patch = &patch,
          .patch_offset = cut.offset,
          .plane = cut.plane};
}

/// Makes a job that reads a piece copy it into the same place of this patch.
inline void aim_at(PassJob& job, const LivePatch& patch, const PieceCut& cut) {
  patch.is_strided ? void(job.target = &patch) : void(job.destination = patch.data + cut.offset);
  job.patch_offset = cut.offset;
  job.plane = cut.plane;
}

/// The plane of this patch that a job's piece lies in.
inline StridedBytes strided_bytes(const PassJob& job, const LivePatch& patch) {
  StridedBytes bytes{patch.data,       patch.extents,       patch.strides(),
                     patch.dimensions, job.spec->row_bytes, job.patch_offset};
  if (!job.spec->field || job.spec->field->first_axis() == 0) return bytes;
  bytes.data += job.plane * bytes.strides[0];
  ++bytes.extents;
  ++bytes.strides;
  --bytes.dimensions;
  std::uint64_t before = job.plane * bytes.element_bytes;
  for (std::size_t dimension = 0; dimension < bytes.dimensions; ++dimension)
    before *= bytes.extents[dimension];
  bytes.offset -= before;
  return bytes;
}

/// Where element number `element` of the job is in its patch.
inline std::byte* address_in_patch(const PassJob& job, std::uint64_t element) {
  const LivePatch& patch = *job.patch;
  return patch.data + strided_offset((job.patch_offset / job.spec->row_bytes) + element,
                                     patch.extents, patch.strides(), patch.dimensions);
}

}  // namespace belay::detail
