#include "device/batch_kernel.hpp"
#include "device/cuda_kernels.hpp"
#include "device/reorder_kernel.hpp"

namespace belay::detail {
namespace {

constexpr unsigned team = batch_kernel::threads;

// Two teams to a multiprocessor leave each thread the registers for all of its loads.
__global__ __launch_bounds__(team, 2) void pass_blocks(Batch batch) {
  __shared__ batch_kernel::Shared shared;
  const batch_kernel::Block block = batch_kernel::locate(batch, blockIdx.x);
#pragma unroll
  for (int phase = 0; phase < batch_kernel::phases; ++phase) {
    if (phase != 0) __syncthreads();
    batch_kernel::run_phase(phase, batch, block, threadIdx.x, shared);
  }
}

template <class Task>
__global__ void run_items(Task task) {
  const std::uint64_t stride = std::uint64_t{gridDim.x} * team;
  const std::uint64_t count = reorder_kernel::items(task);
  for (auto item = (std::uint64_t{blockIdx.x} * team) + threadIdx.x; item < count; item += stride) {
    reorder_kernel::run_item(task, item);
  }
}

// Not <<< >>>, whose error could not be told from an older one of the application's.
template <class Task>
cudaError_t launch(void (*kernel)(Task), std::uint64_t teams, Task task, cudaStream_t stream) {
  if (teams == 0) return cudaSuccess;
  if (teams > INT32_MAX) return cudaErrorInvalidConfiguration;
  void* argument = &task;
  return cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(teams)), dim3(team), &argument, 0,
                          stream);
}

template <class Task>
cudaError_t launch_items(const Task& task, cudaStream_t stream) {
  const std::uint64_t teams = (reorder_kernel::items(task) + team - 1) / team;
  return launch(run_items<Task>, lesser<std::uint64_t>(teams, 1 << 20), task, stream);
}

}  // namespace

cudaError_t launch_kernel(const Batch& batch, cudaStream_t stream) {
  return launch(pass_blocks, batch.blocks, batch, stream);
}

cudaError_t launch_kernel(const Gather& gather, cudaStream_t stream) {
  return launch_items(gather, stream);
}

cudaError_t launch_kernel(const Renumber& renumber, cudaStream_t stream) {
  return launch_items(renumber, stream);
}

}  // namespace belay::detail
