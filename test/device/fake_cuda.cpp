#include "device/fake_cuda.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdlib>
#include <utility>

belay::test::FakeCuda& belay::test::fake_cuda() {
  static FakeCuda cuda;
  return cuda;
}

namespace {

using belay::test::fake_cuda;

thread_local int chosen_gpu = -1;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

cudaError_t call_in_context() { return chosen_gpu < 0 ? cudaSetDevice(0) : cudaSuccess; }

cudaError_t unsafe_call() {
  fake_cuda().is_capture_broken |=
      fake_cuda().is_capturing && capture_mode != cudaStreamCaptureModeRelaxed;
  return call_in_context();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = chosen_gpu < 0 ? nullptr : reinterpret_cast<CUcontext>(&chosen_gpu);
  return CUDA_SUCCESS;
}
cudaError_t cudaDriverGetVersion(int* version) {
  *version = fake_cuda().driver_version;
  return cudaSuccess;
}
cudaError_t cudaGetDeviceCount(int* count) {
  *count = 4;
  return fake_cuda().driver_version < CUDART_VERSION ? cudaErrorInsufficientDriver : cudaSuccess;
}
cudaError_t cudaGetDevice(int* gpu) {
  *gpu = chosen_gpu < 0 ? 0 : chosen_gpu;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int gpu) {
  fake_cuda().gpus_with_contexts.insert(chosen_gpu = gpu);
  return cudaSuccess;
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return call_in_context();
}
cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  *memory = std::malloc(bytes);
  return unsafe_call();
}
cudaError_t cudaFree(void* memory) {
  std::free(memory);
  return unsafe_call();
}
cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned) {
  return cudaMalloc(memory, bytes);
}
cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }
cudaError_t cudaEventQuery(cudaEvent_t) { return unsafe_call(); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return unsafe_call(); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return call_in_context(); }
cudaError_t cudaEventDestroy(cudaEvent_t) { return call_in_context(); }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return call_in_context(); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t*, unsigned) { return call_in_context(); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return call_in_context(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return call_in_context(); }
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes*, const void*) {
  return call_in_context();
}
cudaError_t cudaMemcpyAsync(void*, const void*, std::size_t, cudaMemcpyKind, cudaStream_t) {
  return call_in_context();
}
cudaError_t cudaMemsetAsync(void*, int, std::size_t, cudaStream_t) { return call_in_context(); }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t) { return "an error"; }
const char* cudaGetErrorString(cudaError_t) { return "an error"; }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
