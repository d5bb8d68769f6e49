#pragma once

#include <exception>
#include <string>

#include "gpu/backend.hpp"

namespace clamr {

/// A backend that keeps its first failure until it is asked, so that a rank gets through the
/// messages of its step and the ranks can fail together. After a failure it does nothing, and
/// downloads give zeros.
class Device {
 public:
  explicit Device(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  void attach(belay::Registry& registry) { backend_->attach(registry); }

  /// Queued.
  void launch(const Task& task, Index items);
  /// Within the GPU. This and the next two come after all that is queued, and are done on return.
  template <class T>
  void move(T* to, const T* from, std::size_t count) {
    copy(to, from, count * sizeof(T));
  }
  template <class T>
  void upload(T* to, const T* from, std::size_t count) {
    copy(to, from, count * sizeof(T));
  }
  template <class T>
  void download(T* to, const T* from, std::size_t count) {
    copy(to, from, count * sizeof(T));
    if (failure_) std::uninitialized_value_construct_n(to, count);
  }

  /// Throws the failure, if there was one.
  void check() const;

 private:
  void copy(void* to, const void* from, std::size_t bytes);

  std::shared_ptr<Backend> backend_;
  std::exception_ptr failure_;
};

/// As Scratch, but on the GPU.
template <belay::Element T>
class DeviceScratch {
 public:
  DeviceScratch(belay::Registry& registry, const std::string& name)
      : array_(registry.allocate<T>(name, 0, belay::scratch | belay::on_device)) {}

  /// Makes room for `count` elements of any value.
  T* make_room(std::size_t count) { return data_ = array_.overwrite(count).data(); }
  /// Makes room for these elements of the host's, and uploads them.
  T* assign(Device& device, const T* values, std::size_t count) {
    device.upload(make_room(count), values, count);
    return data_;
  }
  [[nodiscard]] T* data() const { return data_; }

 private:
  belay::Array<T> array_;
  T* data_ = nullptr;
};

}  // namespace clamr
