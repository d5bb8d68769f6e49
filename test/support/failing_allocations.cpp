#include "support/failing_allocations.hpp"

#include <cstdlib>
#include <new>

using namespace belay::test;

void* operator new(std::size_t bytes) {
  if (is_armed) {
    const std::int64_t left = allocations_left--;
    if (left == 0 || (left < 0 && stays_out_of_memory)) throw std::bad_alloc();
  }
  if (void* memory = std::malloc(bytes + 1)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return std::malloc(bytes + 1);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
