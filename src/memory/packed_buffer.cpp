#include "memory/packed_buffer.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "encode/block_pass.hpp"
#include "encode/compression.hpp"

namespace belay::detail {
namespace {

constexpr std::uint64_t chunk_bytes = 4 * block_bytes;

std::span<const std::byte> block_of(const PackedBuffer::Source& source, std::uint64_t block) {
  const std::uint64_t offset = block * block_bytes;
  return {source.buffer.data() + offset,
          std::min<std::uint64_t>(block_bytes, source.bytes - offset)};
}

}  // namespace

bool PackedBuffer::is_worth_packing(const Source& source, Compression method) {
  const std::uint64_t blocks = block_count(source.bytes);
  const std::uint64_t samples = std::min<std::uint64_t>(blocks, 8);
  std::array<std::byte, block_bytes> packed;
  std::uint64_t before = 0;
  std::uint64_t after = 0;
  for (std::uint64_t sample = 0; sample < samples; ++sample) {
    const auto block = block_of(source, sample * blocks / samples);
    const std::size_t length = compress_block(method, source.element_bytes, block, packed);
    before += block.size();
    after += length != 0 ? length : block.size();
  }
  return 10 * after < 9 * before;
}

PackedPtr PackedBuffer::pack(const Source& source, Compression method, BufferPool& pool,
                             std::uint64_t limit, const std::atomic<bool>& stop) {
  const Buffer staging = pool.acquire_for_snapshot(std::min(source.bytes, chunk_bytes), limit);
  if (!staging) return nullptr;
  auto packed = std::make_shared<PackedBuffer>();
  packed->origin_ = &source.buffer.pool();
  packed->bytes_ = source.bytes;
  packed->seal_.checksums = source.buffer.seal().checksums;
  for (std::uint64_t block = 0; block < block_count(source.bytes);) {
    Chunk& chunk = packed->chunks_.emplace_back();
    for (; block < block_count(source.bytes); ++block) {
      const auto raw = block_of(source, block);
      if (stop) return nullptr;
      if (chunk.bytes + raw.size() > staging.capacity()) break;
      const std::span room(staging.data() + chunk.bytes, raw.size());
      std::size_t length = compress_block(method, source.element_bytes, raw, room);
      if (length == 0) length = std::ranges::copy(raw, room.begin()).out - room.begin();
      chunk.lengths.push_back(static_cast<std::uint32_t>(length));
      chunk.bytes += length;
    }
    chunk.buffer = pool.acquire_for_snapshot(chunk.bytes, limit);
    if (!chunk.buffer) return nullptr;
    std::copy_n(staging.data(), chunk.bytes, chunk.buffer.data());
    chunk.checksum = xxh3({staging.data(), chunk.bytes});
  }
  return packed;
}

Buffer PackedBuffer::unpack(const Budget& budget) const {
  Buffer buffer = budget.acquire(*origin_, bytes_);
  buffer.seal().checksums = seal_.checksums;
  std::span<std::byte> left(buffer.data(), bytes_);
  for (const Chunk& chunk : chunks_) {
    std::span<const std::byte> packed(chunk.buffer.data(), chunk.bytes);
    bool is_sound = xxh3(packed) == chunk.checksum;
    for (auto length = chunk.lengths.begin(); is_sound && length != chunk.lengths.end(); ++length) {
      const auto block = left.first(std::min(left.size(), block_bytes));
      if (*length == block.size()) {
        std::ranges::copy(packed.first(*length), block.begin());
      } else {
        is_sound = decompress_block(packed.first(*length), block);
      }
      packed = packed.subspan(*length);
      left = left.subspan(block.size());
    }
    if (!is_sound) fail(ErrorCode::damaged, "its compressed copy has changed since it was made");
  }
  return buffer;
}

std::uint64_t PackedBuffer::packed_bytes() const {
  std::uint64_t bytes = 0;
  for (const Chunk& chunk : chunks_) bytes += chunk.buffer.capacity();
  return bytes;
}

}  // namespace belay::detail
