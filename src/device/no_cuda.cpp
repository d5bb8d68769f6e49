#include "base/fail.hpp"
#include "belay/low_level.hpp"
#include "device/device.hpp"

namespace belay {

int device_count() { return 0; }
bool is_on_device(const void* /*address*/) { return false; }
detail::MemoryKind detail::kind_of_memory(const void* /*address*/) { return MemoryKind::host; }

std::shared_ptr<detail::Device> detail::open_cuda_device(int /*ordinal*/) {
  fail(ErrorCode::device_failed, "cannot use a GPU: belay was built without CUDA");
}

}  // namespace belay
