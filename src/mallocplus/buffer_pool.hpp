#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "belay/allocator.hpp"
#include "belay/memory_report.hpp"
#include "mallocplus/buffer.hpp"

namespace belay::detail {

/// Reuses buffers, because faulting in fresh pages costs several times more than filling them.
///
/// Sizes are rounded up to eight classes per doubling, so a growing mesh reallocates rarely. The
/// pool never holds more than twice the most that was in use at once. Any thread may call it.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  enum class Kind { host, write_protected, pinned, device };

  static constexpr std::uint64_t no_limit = std::uint64_t{1} << 62;

  BufferPool(std::shared_ptr<Allocator> allocator, Kind kind);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  /// The capacity of a new buffer for `bytes`: at most an eighth more.
  static std::uint64_t rounded(std::uint64_t bytes);

  /// At least `bytes` with undefined contents, aligned to 64. Null for 0.
  [[nodiscard]] Buffer acquire(std::uint64_t bytes);
  /// The same, but counted among the snapshot_bytes, or null if those would pass `limit`. To grow,
  /// the pool first frees the idle buffers that do not fit under the limit with them.
  [[nodiscard]] Buffer acquire_for_snapshot(std::uint64_t bytes, std::uint64_t limit);
  /// Counts a buffer of this pool, if it is not counted yet and fits.
  [[nodiscard]] bool count_for_snapshot(const Buffer& buffer, std::uint64_t limit);
  void trim();

  [[nodiscard]] PoolUsage usage() const;
  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  friend class Buffer;
  static constexpr std::size_t class_count = std::size_t{8} * 48;

  void take_back(Allocation* allocation) noexcept;
  [[nodiscard]] std::size_t class_for(std::uint64_t bytes) const;
  /// Of at most `room` bytes, beside which the idle buffers must fit if it is a new one.
  Buffer take(std::uint64_t bytes, std::uint64_t room);
  void count(Allocation& allocation);
  void uncount(Allocation& allocation) noexcept;
  Allocation* reuse(std::size_t size_class, std::uint64_t room = no_limit);
  Allocation* create(std::size_t size_class);
  void make_room(std::size_t size_class, std::uint64_t room);
  void free_one(std::size_t size_class);
  void free_all();
  [[nodiscard]] std::size_t alignment_for(std::size_t capacity) const;

  std::shared_ptr<Allocator> allocator_;
  Kind kind_;
  mutable std::mutex mutex_;
  std::array<Allocation*, class_count> idle_{};  // A stack per class: the warmest is on top.
  PoolUsage usage_;
  std::uint64_t returns_ = 0;
};

}  // namespace belay::detail
