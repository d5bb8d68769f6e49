#include <cuda.h>
#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <mutex>
#include <vector>

#include <array>
#include "base/fail.hpp"
#include "belay/low_level.hpp"
#include "device/cuda_kernels.hpp"
#include "device/device.hpp"

namespace belay {
namespace detail {
namespace {

void check(cudaError_t result, const char* call) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // It is reported here, and must not turn up again.
  fail(ErrorCode::device_failed, "{} failed: {} ({})", call, cudaGetErrorString(result),
       cudaGetErrorName(result));
}

/// The driver's own calls, since the runtime's may make a context where there is none.
class LoadedDriver {
 public:
  LoadedDriver() {
    // dlopen would search the disk for a driver that is not loaded, which takes long.
    const auto is_driver = [](dl_phdr_info* library, std::size_t /*size*/, void* /*unused*/) {
      const char* const slash = std::strrchr(library->dlpi_name, '/');
      return slash != nullptr && std::string_view(slash).starts_with("/libcuda.so") ? 1 : 0;
    };
    if (dl_iterate_phdr(is_driver, nullptr) != 0)
      library_ = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  }
  LoadedDriver(const LoadedDriver&) = delete;
  LoadedDriver& operator=(const LoadedDriver&) = delete;
  ~LoadedDriver() {
    if (library_ != nullptr) dlclose(library_);
  }

  /// Null if the driver is not loaded. Good for as long as the runtime or the application holds it.
  template <class Function>
  [[nodiscard]] Function* find(const char* name) const {
    return library_ != nullptr ? reinterpret_cast<Function*>(dlsym(library_, name)) : nullptr;
  }

 private:
  void* library_ = nullptr;
};

struct Place {
  int ordinal;
  decltype(&cuCtxGetCurrent) get_context =
      LoadedDriver().find<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
};

// Makes a GPU current for one call. A thread that had no context keeps it: the runtime would call
// GPU 0 its former one, and going back there would make a context on it for every rank of the node.
// In relaxed mode, the call does not break a graph that another thread is capturing.
class Current {
 public:
  explicit Current(const Place& place) {
    CUcontext context = nullptr;
    if (place.get_context != nullptr) place.get_context(&context);
    if (context != nullptr) cudaGetDevice(&former_);
    former_ == place.ordinal ? void(former_ = -1) : void(cudaSetDevice(place.ordinal));
    cudaThreadExchangeStreamCaptureMode(&mode_);  // Last, since it too may make a context.
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    cudaThreadExchangeStreamCaptureMode(&mode_);
    if (former_ >= 0) cudaSetDevice(former_);
  }

 private:
  int former_ = -1;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

class CudaAllocator final : public Allocator {
 public:
  explicit CudaAllocator(bool pinned) : pinned_(pinned) {}

  void* allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    void* memory = nullptr;
    const cudaError_t result =
        pinned_ ? cudaHostAlloc(&memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable)
                : cudaMalloc(&memory, bytes);
    if (result == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check(result, pinned_ ? "cudaHostAlloc" : "cudaMalloc");
    return memory;
  }

  void deallocate(void* memory, std::size_t /*bytes*/,
                  std::size_t /*alignment*/) noexcept override {
    pinned_ ? cudaFreeHost(memory) : cudaFree(memory);
  }

 private:
  bool pinned_;
};

class PlacedAllocator final : public Allocator {
 public:
  PlacedAllocator(const Place& place, std::shared_ptr<Allocator> own)
      : place_(place), own_(std::move(own)) {}

  void* allocate(std::size_t bytes, std::size_t alignment) override {
    const Current current(place_);
    return own_->allocate(bytes, alignment);
  }
  void deallocate(void* memory, std::size_t bytes, std::size_t alignment) noexcept override {
    const Current current(place_);
    own_->deallocate(memory, bytes, alignment);
  }

 private:
  Place place_;
  std::shared_ptr<Allocator> own_;
};

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(const Place& place) : place_(place) {
    const Current current(place_);
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreate");
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override {
    const Current current(place_);
    cudaEventDestroy(event_);
  }

  void record(DeviceStream stream) override {
    const Current current(place_);
    check(cudaEventRecord(event_, stream), "cudaEventRecord");
  }
  bool is_done() override {
    const Current current(place_);
    const cudaError_t result = cudaEventQuery(event_);
    if (result != cudaErrorNotReady) check(result, "work on the GPU");
    return result == cudaSuccess;
  }
  void wait() override {
    const Current current(place_);
    check(cudaEventSynchronize(event_), "work on the GPU");
  }
  void hold_back(DeviceStream stream) override {
    const Current current(place_);
    check(cudaStreamWaitEvent(stream, event_), "cudaStreamWaitEvent");
  }

 private:
  Place place_;
  cudaEvent_t event_ = nullptr;
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int ordinal) : place_{ordinal} {}
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override {
    const Current current(place_);
    for (DeviceStream stream : streams_) cudaStreamDestroy(stream);
  }

  std::shared_ptr<Allocator> device_allocator() override {
    return for_any_thread(std::make_shared<CudaAllocator>(false));
  }
  std::shared_ptr<Allocator> pinned_allocator() override {
    return for_any_thread(std::make_shared<CudaAllocator>(true));
  }
  std::shared_ptr<Allocator> for_any_thread(std::shared_ptr<Allocator> own) override {
    return std::make_shared<PlacedAllocator>(place_, std::move(own));
  }
  MemoryKind kind_of(const void* address) override {
    const Current current(place_);
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, address), "cudaPointerGetAttributes");
    if (attributes.type == cudaMemoryTypeManaged) return MemoryKind::managed;
    if (attributes.type != cudaMemoryTypeDevice) return MemoryKind::host;
    return attributes.device == place_.ordinal ? MemoryKind::device : MemoryKind::other_device;
  }

  DeviceStream make_stream() override {
    const Current current(place_);
    const std::scoped_lock lock(mutex_);
    DeviceStream stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
    return streams_.emplace_back(stream);
  }
  std::unique_ptr<Event> make_event() override { return std::make_unique<CudaEvent>(place_); }

  void copy(void* to, const void* from, std::size_t bytes, DeviceStream stream) override {
    const Current current(place_);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
  }
  void zero(void* memory, std::size_t bytes, DeviceStream stream) override {
    const Current current(place_);
    check(cudaMemsetAsync(memory, 0, bytes, stream), "cudaMemsetAsync");
  }
  void launch(const Batch& batch, DeviceStream stream) override { launch_task(batch, stream); }

  void launch(const Gather& gather, DeviceStream stream) override { launch_task(gather, stream); }
  void launch(const Renumber& renumber, DeviceStream stream) override {
    launch_task(renumber, stream);
  }

 private:
  template <class Task>
  void launch_task(const Task& task, DeviceStream stream) {
    const Current current(place_);
    check(launch_kernel(task, stream), "cudaLaunchKernel");
  }

  Place place_;
  std::mutex mutex_;
  std::vector<DeviceStream> streams_;
};

std::string why_no_gpu(cudaError_t result) {
  int driver = 0;
  if (result != cudaErrorInsufficientDriver || cudaDriverGetVersion(&driver) != cudaSuccess)
    return cudaGetErrorString(result);
  if (driver == 0) return "there is no CUDA driver";
  return fmt::format("the driver is too old: it supports CUDA {}.{}, and this build needs {}.0",
                     driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
}

}  // namespace

std::shared_ptr<Device> open_cuda_device(int ordinal) {
  int count = 0;
  if (const cudaError_t result = cudaGetDeviceCount(&count); result != cudaSuccess) {
    cudaGetLastError();
    fail(ErrorCode::device_failed, "cannot use a GPU: {} ({})", why_no_gpu(result),
         cudaGetErrorName(result));
  }
  if (ordinal == -1) check(cudaGetDevice(&ordinal), "cudaGetDevice");
  if (ordinal < 0 || ordinal >= count) {
    fail(ErrorCode::device_failed, "cannot use GPU {}: this process sees {}", ordinal, count);
  }
  return std::make_shared<CudaDevice>(ordinal);
}

MemoryKind kind_of_memory(const void* address) {
  const LoadedDriver driver;
  // The call for a single attribute fails on host memory, which compute-sanitizer would report.
  auto* const query = driver.find<decltype(cuPointerGetAttributes)>("cuPointerGetAttributes");
  unsigned is_managed = 0;
  unsigned type = 0;
  std::array asked{CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_MEMORY_TYPE};
  std::array<void*, 2> answers{&is_managed, &type};
  if (query != nullptr)
    query(asked.size(), asked.data(), answers.data(), reinterpret_cast<CUdeviceptr>(address));
  if (is_managed != 0) return MemoryKind::managed;
  return type == CU_MEMORYTYPE_DEVICE ? MemoryKind::device : MemoryKind::host;
}

}  // namespace detail

bool is_on_device(const void* address) {
  return detail::kind_of_memory(address) == detail::MemoryKind::device;
}

int device_count() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

}  // namespace belay
