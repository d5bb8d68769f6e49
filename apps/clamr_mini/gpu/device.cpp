#include "gpu/device.hpp"

namespace clamr {

void Device::launch(const Task& task, Index items) {
  if (failure_ || items == 0) return;
  try {
    backend_->launch(task, items);
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void Device::copy(void* to, const void* from, std::size_t bytes) {
  if (failure_ || bytes == 0) return;
  try {
    backend_->copy(to, from, bytes);
    backend_->wait();
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void Device::check() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace clamr
