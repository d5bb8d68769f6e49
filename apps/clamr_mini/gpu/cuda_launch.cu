#include "gpu/cuda_launch.hpp"

namespace clamr {
namespace {

constexpr unsigned block_threads = 128;

template <class Body>
__global__ __launch_bounds__(block_threads) void run_items(Body body, Index items) {
  const auto item = static_cast<Index>(blockIdx.x * block_threads + threadIdx.x);
  if (item < items) body(item);
}

struct Launcher {
  Index items;
  cudaStream_t stream;

  template <class Body>
  cudaError_t operator()(Body body) {
    const unsigned blocks = (static_cast<unsigned>(items) + block_threads - 1) / block_threads;
    void* arguments[] = {&body, &items};
    return cudaLaunchKernel(run_items<Body>, dim3(blocks), dim3(block_threads), arguments, 0,
                            stream);
  }
};

}  // namespace

cudaError_t launch_on_cuda(const Task& task, Index items, cudaStream_t stream) {
  return std::visit(Launcher{items, stream}, task);
}

}  // namespace clamr
