#pragma once

#include <cstddef>

namespace belay {

/// Where a registry's pool gets its memory. The pool calls it rarely, and one call at a time,
/// though not always from the same thread.
class Allocator {
 public:
  virtual ~Allocator() = default;

  /// Returns null, or throws, if there is no room. `alignment` is a power of two.
  [[nodiscard]] virtual void* allocate(std::size_t bytes, std::size_t alignment) = 0;
  virtual void deallocate(void* memory, std::size_t bytes, std::size_t alignment) noexcept = 0;
};

}  // namespace belay
