#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "belay/options.hpp"
#include "memory/budget.hpp"

namespace belay::detail {

/// The compressed contents of a snapshot's buffer. It never changes.
class PackedBuffer {
 public:
  struct Source {
    Buffer buffer;
    std::uint64_t bytes = 0;
    std::size_t element_bytes = 1;
  };

  /// Whether a sample of its blocks gets a tenth smaller.
  static bool is_worth_packing(const Source& source, Compression method);
  /// Null if the budget has no room, or once `stop` is set. Any thread may call it.
  static std::shared_ptr<const PackedBuffer> pack(const Source& source, Compression method,
                                                  BufferPool& pool, std::uint64_t limit,
                                                  const std::atomic<bool>& stop);

  /// With the checksums that the buffer had. Throws ErrorCode::damaged if it cannot be unpacked.
  [[nodiscard]] Buffer unpack(const Budget& budget) const;
  [[nodiscard]] std::uint64_t packed_bytes() const;

 private:
  /// Whole blocks, each stored raw if its length is that of the block.
  struct Chunk {
    Buffer buffer;
    std::vector<std::uint32_t> lengths;
    std::uint64_t bytes = 0;
    std::uint64_t checksum = 0;
  };

  BufferPool* origin_ = nullptr;
  std::uint64_t bytes_ = 0;
  Seal seal_;
  std::vector<Chunk> chunks_;
};

using PackedPtr = std::shared_ptr<const PackedBuffer>;

}  // namespace belay::detail
