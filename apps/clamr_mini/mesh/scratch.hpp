#pragma once

#include <belay/registry.hpp>
#include <string>
#include <vector>

namespace clamr {

/// A work vector that the registry knows for as long as it lives, and never saves.
template <belay::Element T>
class Scratch : public std::vector<T> {
 public:
  Scratch(belay::Registry& registry, const std::string& name)
      : registry_(registry),
        array_(registry.bind(name, static_cast<std::vector<T>&>(*this), belay::scratch)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { registry_.remove(array_); }

  /// Makes room for `count` elements of any value. Growth is amortised, and copies nothing.
  T* make_room(std::size_t count) {
    if (count > this->size()) {
      std::vector<T>().swap(*this);
      this->resize(count + count / 8);
    }
    return this->data();
  }

 private:
  belay::Registry& registry_;
  belay::AnyArray array_;
};

}  // namespace clamr
