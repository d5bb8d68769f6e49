#include <belay/error.hpp>

#include "gpu/backend.hpp"

namespace clamr {

std::shared_ptr<Backend> open_cuda(int /*rank_on_node*/) {
  throw belay::Error(belay::ErrorCode::device_failed,
                     "--device cuda needs a GPU, and a build with BELAY_CUDA=ON");
}

}  // namespace clamr
