#include <belay/error.hpp>
#include <string>

#include "gpu/backend.hpp"
#include "gpu/cuda_launch.hpp"

namespace clamr {
namespace {

void check(cudaError_t result, const char* what) {
  if (result == cudaSuccess) return;
  throw belay::Error(belay::ErrorCode::device_failed,
                     std::string(what) + " failed: " + cudaGetErrorString(result));
}

// Used by one thread, on which its GPU stays current.
class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int ordinal) : ordinal_(ordinal) {
    check(cudaSetDevice(ordinal), "cudaSetDevice");
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
  }
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;
  ~CudaBackend() override { cudaStreamDestroy(stream_); }

  [[nodiscard]] int ordinal() const override { return ordinal_; }
  void attach(belay::Registry& registry) override { registry.set_stream(stream_); }

  void launch(const Task& task, Index items) override {
    check(launch_on_cuda(task, items, stream_), "cudaLaunchKernel");
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "cudaMemcpyAsync");
  }
  void wait() override { check(cudaStreamSynchronize(stream_), "work on the GPU"); }

 private:
  int ordinal_;
  cudaStream_t stream_ = nullptr;
};

}  // namespace

std::shared_ptr<Backend> open_cuda(int rank_on_node) {
  const int count = belay::device_count();
  if (count > 0) return std::make_shared<CudaBackend>(rank_on_node % count);
  int ignored = 0;
  const cudaError_t why = cudaGetDeviceCount(&ignored);
  throw belay::Error(belay::ErrorCode::device_failed,
                     std::string("--device cuda needs a GPU: ") +
                         (why == cudaErrorInsufficientDriver
                              ? "there is no CUDA driver, or it is too old"
                              : cudaGetErrorString(why == cudaSuccess ? cudaErrorNoDevice : why)));
}

}  // namespace clamr
