#include "mallocplus/system_allocator.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <new>

namespace belay::detail {
namespace {

// Smaller buffers come from the heap: a process can have only some 65,000 mappings.
constexpr std::size_t smallest_mapping = std::size_t{256} << 10;

std::size_t whole_pages(std::size_t bytes) {
  return (bytes + page_bytes() - 1) / page_bytes() * page_bytes();
}

class SystemAllocator final : public Allocator {
 public:
  explicit SystemAllocator(bool huge_pages) : huge_pages_(huge_pages) {}

  void* allocate(std::size_t bytes, std::size_t alignment) override {
    if (bytes < smallest_mapping) {
      return ::operator new(bytes, std::align_val_t{alignment}, std::nothrow);
    }
    bytes = whole_pages(bytes);
    const bool huge = huge_pages_ && bytes >= huge_page_bytes;
    const std::size_t slack = huge ? huge_page_bytes : 0;
    void* mapping =
        mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    if (!huge) return mapping;

    const std::size_t lead = -reinterpret_cast<std::uintptr_t>(mapping) % huge_page_bytes;
    std::byte* aligned = static_cast<std::byte*>(mapping) + lead;
    if (lead != 0) munmap(mapping, lead);
    munmap(aligned + bytes, slack - lead);
    madvise(aligned, bytes, MADV_HUGEPAGE);  // Only advice: small pages work too.
    return aligned;
  }

  void deallocate(void* memory, std::size_t bytes, std::size_t alignment) noexcept override {
    if (bytes < smallest_mapping) {
      ::operator delete(memory, std::align_val_t{alignment});
    } else {
      munmap(memory, whole_pages(bytes));
    }
  }

 private:
  bool huge_pages_;
};

}  // namespace

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

std::shared_ptr<Allocator> make_system_allocator(bool huge_pages) {
  return std::make_shared<SystemAllocator>(huge_pages);
}

}  // namespace belay::detail
