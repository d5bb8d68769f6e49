#include "disk/native/extent_reader.hpp"

#include <cstring>

#include "encode/block_pass.hpp"
#include "encode/compression.hpp"

namespace belay::detail {
namespace {

constexpr std::uint64_t records_at_once = 512;
/// Few enough to be verified while they are still in the cache.
constexpr std::size_t run_blocks = 4;
/// A larger read goes through a buffer that stays in the cache, and from there past the cache as it
/// is verified. The system's own copy would first fetch every line that it overwrites.
constexpr std::size_t streaming_from = std::size_t{8} << 20;

}  // namespace

ExtentReader::ExtentReader(Index& index, std::size_t array, int writer)
    : index_(index),
      array_(array),
      writer_(writer),
      segment_(index.segment(writer)),
      extent_(index.extent(array, writer)),
      start_(extent_.first_row * index.catalog().specs[array]->row_bytes),
      bytes_(extent_.rows * index.catalog().specs[array]->row_bytes) {}

std::size_t ExtentReader::length_of(std::uint64_t block) const {
  return std::min<std::uint64_t>(block_bytes, bytes_ - (block * block_bytes));
}

void ExtentReader::fail_at(std::uint64_t block, std::string_view cause) const {
  fail(ErrorCode::damaged, "the block at offset {}, from writer rank {}, {}",
       start_ + (block * block_bytes), writer_, cause);
}

BlockRecord ExtentReader::record(std::uint64_t block) {
  const std::uint64_t offset =
      segment_.blocks_offset(index_.arrays()) + ((extent_.first_block + block) * record_bytes);
  if (block < first_record_ || block - first_record_ >= records_.size() / record_bytes) {
    std::vector<std::byte> page(std::min(records_at_once, block_count(bytes_) - block) *
                                record_bytes);
    index_.file(segment_.file).read(offset, page);
    records_ = std::move(page);
    first_record_ = block;
  }
  const auto words =
      unseal_record(std::span(records_).subspan((block - first_record_) * record_bytes),
                    index_.header().file_id + offset);
  if (!words) fail_at(block, "has a record that does not match its checksum");
  const auto stored = std::bit_cast<BlockRecord>(*words);
  if (stored.data_bytes > length_of(block)) fail_at(block, "claims more bytes than it can have");
  return stored;
}

void ExtentReader::unpack(std::uint64_t block, const BlockRecord& stored,
                          std::span<std::byte> destination) {
  packed_.resize(stored.data_bytes);
  index_.data(array_, segment_).read(stored.offset, packed_);
  if (xxh3(packed_) != stored.packed_checksum) fail_at(block, "does not match its checksum");
  if (!decompress_block(packed_, destination)) fail_at(block, "cannot be decompressed");
}

std::size_t ExtentReader::read_run(std::uint64_t first, std::span<std::byte> destination,
                                   bool streaming) {
  std::byte* landing = destination.data();
  std::array<BlockRecord, run_blocks> run{record(first)};
  std::size_t count = 1;
  std::size_t length = length_of(first);
  if (run[0].data_bytes < length) {
    unpack(first, run[0], destination.first(length));
  } else {
    for (; count < run_blocks && length < destination.size(); ++count) {
      const std::size_t next = length_of(first + count);
      if (next > destination.size() - length) break;
      run[count] = record(first + count);
      if (run[count].data_bytes != next || run[count].offset != run[0].offset + length) break;
      length += next;
    }
    if (streaming) {
      landing_.resize(run_blocks * block_bytes);
      landing = landing_.data();
    }
    index_.data(array_, segment_).read(run[0].offset, {landing, length});
  }
  for (std::size_t block = 0; block < count; ++block) {
    const std::size_t at = block * block_bytes;
    std::byte* const copy = landing == destination.data() ? nullptr : &destination[at];
    const BlockTask task{
        landing + at, copy, length_of(first + block), true, true, Lane::none, 0, 0};
    if (fastest_kernel().run(task).checksum == run[block].checksum) continue;
    if (!index_.on_edit) fail_at(first + block, "does not match its checksum");
    index_.on_edit(array_, start_ + ((first + block) * block_bytes), length_of(first + block));
  }
  if (streaming) finish_streaming();
  return length;
}

void ExtentReader::read(std::uint64_t offset, std::span<std::byte> destination) {
  const bool streaming = destination.size() >= streaming_from;
  while (!destination.empty()) {
    const std::uint64_t block = offset / block_bytes;
    const std::size_t skipped = offset % block_bytes;
    std::size_t done = 0;
    if (skipped == 0 && destination.size() >= length_of(block)) {
      done = read_run(block, destination, streaming);
    } else {
      if (std::exchange(held_block_, std::nullopt) != block) {
        whole_block_.resize(length_of(block));
        read_run(block, whole_block_, false);
      }
      held_block_ = block;
      done = std::min(whole_block_.size() - skipped, destination.size());
      std::memcpy(destination.data(), &whole_block_[skipped], done);
    }
    offset += done;
    destination = destination.subspan(done);
  }
}

}  // namespace belay::detail
