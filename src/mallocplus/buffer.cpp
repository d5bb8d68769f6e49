#include "mallocplus/buffer.hpp"

#include <sys/mman.h>

#include "mallocplus/buffer_pool.hpp"
#include "mallocplus/system_allocator.hpp"

namespace belay::detail {
namespace {

// A failure to protect only loses the debugging aid; the checksum still stands guard.
void set_protected_bytes(Allocation& allocation, std::size_t bytes) {
  const std::size_t before = std::exchange(allocation.protected_bytes, bytes);
  if (bytes > before) mprotect(allocation.data, bytes, PROT_READ);
  if (bytes < before) mprotect(allocation.data + bytes, before - bytes, PROT_READ | PROT_WRITE);
}

}  // namespace

Buffer Buffer::borrowing(std::span<const std::byte> memory, Space space) {
  return Buffer(new Allocation{const_cast<std::byte*>(memory.data()), memory.size(), space});
}

void Buffer::protect(std::size_t bytes, bool has_ghosts) const {
  if (!*this || allocation_->pool->kind() != BufferPool::Kind::write_protected) return;
  const std::size_t page = page_bytes();
  set_protected_bytes(*allocation_, (has_ghosts ? bytes : bytes + page - 1) / page * page);
}

void Buffer::unseal() const {
  if (!*this) return;
  // What its only holder writes into is no longer a snapshot's.
  if (allocation_->is_counted) allocation_->pool->uncount(*allocation_);
  allocation_->seal.valid = false;
  allocation_->seal.is_incompressible = false;
  allocation_->seal.checksums.clear();
  set_protected_bytes(*allocation_, 0);
}

void Buffer::let_go() noexcept {
  if (allocation_->holders.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  if (!allocation_->pool) {
    delete allocation_;
    return;
  }
  unseal();
  const std::shared_ptr<BufferPool> pool = std::move(allocation_->pool);
  pool->take_back(allocation_);
}

}  // namespace belay::detail
