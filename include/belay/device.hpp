#pragma once

#include <memory>

#include "belay/allocator.hpp"
#include "belay/export.hpp"

struct CUstream_st;

namespace belay {

/// The same type as cudaStream_t. Null is the legacy default stream.
using DeviceStream = CUstream_st*;

/// Where a registry's device arrays live.
struct Gpu {
  /// The CUDA device number. -1 takes the one that is current when the registry first needs it.
  int ordinal = -1;
  /// Replaces cudaMalloc. belay may free memory that work queued on the registry's stream still
  /// uses, so the allocator must free in the order of that stream, or synchronise.
  std::shared_ptr<Allocator> allocator{};
  /// Replaces cudaHostAlloc. Kernels must be able to address its memory as the host does.
  std::shared_ptr<Allocator> pinned_allocator{};
};

/// Local. The GPUs that this process can use: 0 without a driver, and in a build without CUDA.
BELAY_API int device_count();

}  // namespace belay
