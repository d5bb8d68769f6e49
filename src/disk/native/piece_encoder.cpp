#include "disk/native/piece_encoder.hpp"

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"
#include "base/work_count.hpp"
#include "encode/block_pass.hpp"
#include "encode/compression.hpp"

namespace belay::detail {
namespace {

// Without the doubling and copying of resize().
std::span<std::byte> room_in(std::vector<std::byte>& buffer, std::size_t bytes) {
  if (buffer.size() < bytes) {
    buffer = std::vector<std::byte>();
    buffer.resize(bytes);
  }
  return std::span(buffer).first(bytes);
}

}  // namespace

Piece PieceEncoder::encode(const SnapshotView& view, std::size_t array, std::uint64_t offset,
                           std::size_t length) {
  const ArraySpec& spec = *view.manifest().arrays[array].spec;
  count_work();
  return blaming(spec.name, [&] {
    const auto raw =
        view.read(array, offset, length, room_in(staging_, view.needs_staging(array) ? length : 0));
    const auto taken = view.checksums(array);
    records_.clear();
    for (std::size_t at = 0; at < length; at += block_bytes) {
      const auto block = raw.subspan(at, std::min(block_bytes, length - at));
      const std::uint64_t checksum = block_checksum(block);
      if (!taken.empty() && taken[(offset + at) / block_bytes] != checksum) {
        fail(ErrorCode::damaged,
             "the snapshot in memory no longer matches its checksum in the block at offset {}, "
             "so it was not written",
             offset + at);
      }
      records_.push_back({.data_bytes = block.size(), .checksum = checksum});
    }
    return Piece{records_, compression_ == Compression::none ? raw : pack(raw, spec.type.size())};
  });
}

std::span<const std::byte> PieceEncoder::pack(std::span<const std::byte> raw,
                                              std::size_t element_bytes) {
  const auto packed = room_in(packed_, raw.size());
  std::size_t used = 0;
  for (BlockRecord& record : records_) {
    const auto block = raw.first(record.data_bytes);
    raw = raw.subspan(block.size());
    if (const auto bytes =
            compress_block(compression_, element_bytes, block, packed.subspan(used))) {
      record.data_bytes = bytes;
      record.packed_checksum = xxh3(packed.subspan(used, bytes));
    } else {
      std::memcpy(&packed[used], block.data(), block.size());
    }
    used += record.data_bytes;
  }
  return packed.first(used);
}

}  // namespace belay::detail
