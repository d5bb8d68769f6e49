#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "belay/array_options.hpp"

namespace belay::detail {

class BufferPool;

enum class Space : std::uint8_t { host, device };

/// What a snapshot learnt about a buffer. It holds for as long as a snapshot holds the buffer,
/// which lets later snapshots take it without reading it.
struct Seal {
  bool valid = false;
  bool is_incompressible = false;
  Checks passed;
  std::vector<std::uint64_t> checksums;  ///< One per block, or none.
};

/// One allocation. It goes round between its pool and its users, so that nothing else is allocated.
struct Allocation {
  std::byte* data = nullptr;
  std::size_t capacity = 0;
  Space space = Space::host;
  std::atomic<std::uint32_t> holders{0};
  Seal seal{};
  std::size_t protected_bytes = 0;
  bool is_counted = false;             ///< Among its pool's snapshot_bytes.
  std::shared_ptr<BufferPool> pool{};  ///< Null while idle, and for borrowed memory.
  Allocation* next_idle = nullptr;
  std::uint64_t idle_since = 0;
};

/// A counted reference to pooled memory. The last one gives it back. May be null.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Allocation* allocation) : allocation_(allocation) {
    if (allocation_ != nullptr) allocation_->holders.fetch_add(1, std::memory_order_relaxed);
  }
  Buffer(const Buffer& other) : Buffer(other.allocation_) {}
  Buffer(Buffer&& other) noexcept : allocation_(std::exchange(other.allocation_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(allocation_, other.allocation_);
    return *this;
  }
  ~Buffer() {
    if (allocation_ != nullptr) let_go();
  }

  /// Stands for memory that is no pool's, and that must outlive it.
  static Buffer borrowing(std::span<const std::byte> memory, Space space);

  explicit operator bool() const { return allocation_ != nullptr; }
  bool operator==(const Buffer&) const = default;

  [[nodiscard]] std::byte* data() const { return *this ? allocation_->data : nullptr; }
  [[nodiscard]] std::size_t capacity() const { return *this ? allocation_->capacity : 0; }
  [[nodiscard]] Space space() const { return *this ? allocation_->space : Space::host; }
  [[nodiscard]] bool is_borrowed() const { return *this && !allocation_->pool; }
  [[nodiscard]] BufferPool& pool() const { return *allocation_->pool; }
  [[nodiscard]] std::uint32_t holders() const {
    return *this ? allocation_->holders.load(std::memory_order_acquire) : 0;
  }
  [[nodiscard]] bool is_shared() const { return holders() > 1; }
  [[nodiscard]] Seal& seal() const { return allocation_->seal; }

  /// If the pool write-protects: makes the pages of the first `bytes` read-only, and the rest
  /// writable. The page in which they end stays writable if ghost rows need it.
  void protect(std::size_t bytes, bool has_ghosts) const;
  [[nodiscard]] bool is_protected() const { return *this && allocation_->protected_bytes != 0; }
  /// For the only holder, before it writes.
  void unseal() const;

 private:
  friend class BufferPool;
  void let_go() noexcept;

  Allocation* allocation_ = nullptr;
};

}  // namespace belay::detail
