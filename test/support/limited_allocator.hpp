#pragma once

#include <cstdint>
#include <new>

#include "belay/allocator.hpp"

namespace belay::test {

/// Gives out a set number of allocations, and then none.
class LimitedAllocator final : public Allocator {
 public:
  void* allocate(std::size_t bytes, std::size_t alignment) override {
    if (allocations_left == 0) return nullptr;
    --allocations_left;
    bytes_out += bytes;
    return ::operator new(bytes, std::align_val_t{alignment});
  }
  void deallocate(void* memory, std::size_t bytes, std::size_t alignment) noexcept override {
    bytes_out -= bytes;
    ::operator delete(memory, std::align_val_t{alignment});
  }

  std::uint64_t allocations_left = UINT64_MAX;
  std::uint64_t bytes_out = 0;
};

}  // namespace belay::test
