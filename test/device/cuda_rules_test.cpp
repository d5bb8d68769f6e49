// The library's calls to CUDA, against a runtime that knows the rules which a real GPU enforces.

#include <gmock/gmock.h>

#include <thread>

#include "belay/error.hpp"
#include "device/cuda_kernels.hpp"
#include "device/device.hpp"
#include "device/fake_cuda.hpp"

namespace belay::detail {

cudaError_t launch_kernel(const Batch&, cudaStream_t) { return cudaSuccess; }
cudaError_t launch_kernel(const Gather&, cudaStream_t) { return cudaSuccess; }
cudaError_t launch_kernel(const Renumber&, cudaStream_t) { return cudaSuccess; }

}  // namespace belay::detail

namespace belay::test {
namespace {

void use(detail::Device& gpu) {
  for (const auto& allocator : {gpu.device_allocator(), gpu.pinned_allocator()})
    allocator->deallocate(allocator->allocate(64, 64), 64, 64);
  const auto event = gpu.make_event();
  event->record(gpu.make_stream());
  EXPECT_TRUE(event->is_done());
  event->wait();
}

// Each test begins on a thread that has never chosen a GPU.
void on_new_thread(const std::function<void()>& work) { std::thread(work).join(); }

TEST(CudaRules, NoContextIsMadeOnAnotherGpu) {
  fake_cuda() = {};
  on_new_thread([] {
    const auto gpu = detail::open_cuda_device(2);
    use(*gpu);
    on_new_thread([&] { use(*gpu); });
  });
  EXPECT_EQ(fake_cuda().gpus_with_contexts, std::set{2});
}

TEST(CudaRules, AThreadKeepsTheGpuAndTheCaptureModeThatItChose) {
  fake_cuda() = {};
  on_new_thread([] {
    cudaSetDevice(1);
    use(*detail::open_cuda_device(2));
    int current = 0;
    cudaGetDevice(&current);
    EXPECT_EQ(current, 1);
    cudaStreamCaptureMode mode{};
    cudaThreadExchangeStreamCaptureMode(&mode);
    EXPECT_EQ(mode, cudaStreamCaptureModeGlobal);
  });
}

TEST(CudaRules, BackgroundThreadsDoNotBreakAGraphCapture) {
  fake_cuda() = {};
  const auto gpu = detail::open_cuda_device(0);
  fake_cuda().is_capturing = true;
  on_new_thread([&] { use(*gpu); });
  EXPECT_FALSE(fake_cuda().is_capture_broken);
}

TEST(CudaRules, AnOldDriverIsToldFromNone) {
  const auto open = [] { detail::open_cuda_device(0); };
  fake_cuda() = {.driver_version = 0};
  EXPECT_THAT(open, testing::ThrowsMessage<Error>(testing::HasSubstr("there is no CUDA driver")));
  fake_cuda() = {.driver_version = 11'040};
  EXPECT_THAT(open,
              testing::ThrowsMessage<Error>(testing::HasSubstr("too old: it supports CUDA 11.4")));
}

}  // namespace
}  // namespace belay::test
