#pragma once

#include <cuda_runtime_api.h>

#include "gpu/tasks.hpp"

namespace clamr {

/// One thread for each item.
cudaError_t launch_on_cuda(const Task& task, Index items, cudaStream_t stream);

}  // namespace clamr
