#include <cuda.h>
#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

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

struct Place {
  int ordinal;
  std::thread::id opener = std::this_thread::get_id();
};

// Makes a GPU current for one call. Only the thread that opened it gets its former GPU back: for
// one of belay's own, that would be GPU 0, and every rank would make a context there.
class Current {
 public:
  explicit Current(const Place& place) {
    int before = place.ordinal;
    if (std::this_thread::get_id() != place.opener) {
      cudaSetDevice(place.ordinal);
    } else if (cudaGetDevice(&before) == cudaSuccess && before != place.ordinal) {
      cudaSetDevice(place.ordinal);
      former_ = before;
    }
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    if (former_ >= 0) cudaSetDevice(former_);
  }

 private:
  int former_ = -1;
};

class CudaAllocator final : public Allocator {
 public:
  CudaAllocator(const Place& place, bool pinned) : place_(place), pinned_(pinned) {}

  void* allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    const Current current(place_);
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
    const Current current(place_);
    pinned_ ? cudaFreeHost(memory) : cudaFree(memory);
  }

 private:
  Place place_;
  bool pinned_;
};

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(const Place& place) : place_(place) {
    const Current current(place_);
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreate");
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override { cudaEventDestroy(event_); }

  void record(DeviceStream stream) override {
    const Current current(place_);
    check(cudaEventRecord(event_, stream), "cudaEventRecord");
  }
  bool is_done() override {
    const cudaError_t result = cudaEventQuery(event_);
    if (result != cudaErrorNotReady) check(result, "work on the GPU");
    return result == cudaSuccess;
  }
  void wait() override { check(cudaEventSynchronize(event_), "work on the GPU"); }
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
    for (DeviceStream stream : streams_) cudaStreamDestroy(stream);
  }

  std::shared_ptr<Allocator> device_allocator() override {
    return std::make_shared<CudaAllocator>(place_, false);
  }
  std::shared_ptr<Allocator> pinned_allocator() override {
    return std::make_shared<CudaAllocator>(place_, true);
  }
  bool holds(const void* address) override {
    const Current current(place_);
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, address), "cudaPointerGetAttributes");
    return attributes.type == cudaMemoryTypeDevice && attributes.device == place_.ordinal;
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
  void launch(const StridedBatch& batch, DeviceStream stream) override {
    launch_task(batch, stream);
  }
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

}  // namespace

std::shared_ptr<Device> open_cuda_device(int ordinal) {
  int count = 0;
  if (const cudaError_t result = cudaGetDeviceCount(&count); result != cudaSuccess) {
    cudaGetLastError();
    fail(ErrorCode::device_failed, "cannot use a GPU: {} ({})",
         result == cudaErrorInsufficientDriver ? "there is no CUDA driver, or it is too old"
                                               : cudaGetErrorString(result),
         cudaGetErrorName(result));
  }
  if (ordinal == -1) check(cudaGetDevice(&ordinal), "cudaGetDevice");
  if (ordinal < 0 || ordinal >= count) {
    fail(ErrorCode::device_failed, "cannot use GPU {}: this process sees {}", ordinal, count);
  }
  return std::make_shared<CudaDevice>(ordinal);
}

}  // namespace detail

bool is_on_device(const void* address) {
  // dlopen would search the disk for a driver that is not loaded, which takes long.
  const auto is_driver = [](dl_phdr_info* library, std::size_t /*size*/, void* /*unused*/) {
    const char* const slash = std::strrchr(library->dlpi_name, '/');
    return slash != nullptr && std::string_view(slash).starts_with("/libcuda.so") ? 1 : 0;
  };
  if (dl_iterate_phdr(is_driver, nullptr) == 0) return false;
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return false;
  // The driver's own call, since the runtime's may make a context where there is none.
  const auto query =
      reinterpret_cast<decltype(&cuPointerGetAttribute)>(dlsym(driver, "cuPointerGetAttribute"));
  const auto has = [&](CUpointer_attribute attribute, unsigned wanted) {
    unsigned value = 0;
    return query(&value, attribute, reinterpret_cast<CUdeviceptr>(address)) == CUDA_SUCCESS &&
           value == wanted;
  };
  const bool is_plain = query != nullptr &&
                        has(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_MEMORYTYPE_DEVICE) &&
                        has(CU_POINTER_ATTRIBUTE_IS_MANAGED, 0);
  dlclose(driver);
  return is_plain;
}

int device_count() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

}  // namespace belay
