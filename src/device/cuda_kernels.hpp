#pragma once

#include <cuda_runtime_api.h>

#include "device/batch.hpp"

namespace belay::detail {

cudaError_t launch_kernel(const Batch& batch, cudaStream_t stream);

cudaError_t launch_kernel(const Gather& gather, cudaStream_t stream);
cudaError_t launch_kernel(const Renumber& renumber, cudaStream_t stream);

}  // namespace belay::detail
