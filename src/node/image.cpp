#include "node/image.hpp"

#include <algorithm>
#include <cstring>

#include "belay/limits.hpp"
#include "io/description.hpp"

namespace belay::detail {
namespace {

constexpr std::uint64_t most_staged_bytes = std::uint64_t{4} << 20;

class ImageWrite {
 public:
  ImageWrite(const SnapshotView& snapshot, PartWriter& part, const ImageLayout& layout,
             std::uint64_t buffer_bytes)
      : snapshot_(snapshot),
        part_(part),
        layout_(layout),
        run_blocks_(std::clamp(buffer_bytes / 2, block_bytes, most_staged_bytes) / block_bytes),
        packed_(2 * block_bytes),
        next_packed_block_(layout.rests_offset / block_bytes) {}

  void write_blocks(std::size_t array, const StopFlag& stop) {
    const std::uint64_t first = layout_.arrays[array].blocks_offset / block_bytes;
    const std::uint64_t count = layout_.arrays[array].blocks_bytes / block_bytes;
    const auto checksums = snapshot_.checksums(array);
    const auto is_held = [&](std::uint64_t block) {
      return !checksums.empty() && part_.holds(first + block, checksums[block]);
    };
    for (std::uint64_t block = 0; block < count;) {
      stop.throw_if_set();
      std::uint64_t end = block;
      while (end < std::min(count, block + run_blocks_) && !is_held(end)) ++end;
      if (end == block) {
        ++block;
        continue;
      }
      for (auto run = fetch(array, block, (end - block) * block_bytes); block < end; ++block) {
        const auto bytes = run.first(block_bytes);
        run = run.subspan(block_bytes);
        if (checksums.empty()) {
          write_unless_held(first + block, bytes);
        } else {
          verify(array, block, part_.write(first + block, bytes));
        }
      }
    }
  }

  void pack_rest(std::size_t array) {
    const ImageLayout::Array& where = layout_.arrays[array];
    if (where.rest_bytes == 0) return;
    const std::uint64_t block = where.blocks_bytes / block_bytes;
    verify(array, block, pack(fetch(array, block, where.rest_bytes)));
  }

  /// At most a block. Returns its checksum.
  std::uint64_t pack(std::span<const std::byte> bytes) {
    const BlockResult result = fastest_kernel().run(
        {bytes.data(), packed_.data() + filled_, bytes.size(), true, false, Lane::none, 0, 0});
    filled_ += bytes.size();
    if (filled_ >= block_bytes) flush();
    return result.checksum;
  }

  void flush() {
    const std::size_t length = std::min(filled_, block_bytes);
    if (length == 0) return;
    write_unless_held(next_packed_block_++, std::span(packed_).first(length));
    filled_ -= length;
    std::memmove(packed_.data(), packed_.data() + length, filled_);
  }

 private:
  std::span<const std::byte> fetch(std::size_t array, std::uint64_t block, std::size_t length) {
    if (snapshot_.needs_staging(array) && staging_.size() < length) staging_.resize(length);
    return snapshot_.read(array, block * block_bytes, length, staging_);
  }

  void write_unless_held(std::uint64_t block, std::span<const std::byte> bytes) {
    if (part_.holds_any(block) && part_.holds(block, block_checksum(bytes))) return;
    part_.write(block, bytes);
  }

  void verify(std::size_t array, std::uint64_t block, std::uint64_t checksum) const {
    const auto checksums = snapshot_.checksums(array);
    if (checksums.empty() || checksums[block] == checksum) return;
    fail(ErrorCode::damaged, at_array(snapshot_.manifest().arrays[array].spec->name),
         "the snapshot in memory is damaged at offset {}", block * block_bytes);
  }

  const SnapshotView& snapshot_;
  PartWriter& part_;
  const ImageLayout& layout_;
  std::uint64_t run_blocks_;
  std::vector<std::byte> staging_;
  std::vector<std::byte> packed_;
  std::size_t filled_ = 0;
  std::uint64_t next_packed_block_;
};

// A copy that no reader would accept must not push out a good one.
void require_readable(const Manifest& manifest) {
  const std::size_t sums = manifest.conserved ? manifest.conserved->size() : 0;
  if (std::max(manifest.arrays.size(), sums) <= limits::arrays) return;
  fail(ErrorCode::limit_exceeded,
       "it has {} arrays, with two for each name of patches, and {} sums; the limit of each is {}",
       manifest.arrays.size(), sums, limits::arrays);
}

Manifest read_description(PartReader& part) {
  const std::uint64_t end = part.header().bytes - 8;
  std::string text(8, '\0');
  part.read(end, writable_bytes_of(text));
  const std::uint64_t length = Decoder(text).u64();
  if (length > end) fail(ErrorCode::damaged, {.path = part.path()}, "its description is too long");
  text.resize(length);
  part.read(end - length, writable_bytes_of(text));
  Manifest manifest = decode_description(text);
  manifest.info = part.header().copy.info;
  std::uint64_t left = end - length;
  for (const ArrayExtent& array : manifest.arrays) {
    if (array.spec->bytes_of(array.rows) > left) {
      fail(ErrorCode::damaged, {.path = part.path()}, "it describes more than it holds");
    }
    left -= array.bytes();
  }
  return manifest;
}

}  // namespace

std::string describe(const Manifest& manifest) {
  Encoder out;
  out.u32(manifest.schema_version);
  encode(out, manifest.attributes);
  encode(out, manifest.conserved ? *manifest.conserved : ConservedValues());
  out.u32(manifest.arrays.size());
  for (const ArrayExtent& array : manifest.arrays) {
    encode(out, *array.spec);
    out.u64(array.rows);
  }
  if (manifest.process_grid) encode_process_grid(out, *manifest.process_grid);
  return out.bytes();
}

Manifest decode_description(std::string_view description) {
  Decoder in(description);
  Manifest manifest;
  manifest.schema_version = in.u32();
  manifest.attributes = decode_attributes(in);
  manifest.conserved = std::make_shared<const ConservedValues>(decode_conserved(in));
  manifest.arrays.resize(in.count(limits::arrays, "arrays"));
  for (ArrayExtent& array : manifest.arrays) array = {decode_spec(in), in.u64()};
  manifest.process_grid = std::make_shared<const std::vector<int>>(decode_process_grid(in));
  return manifest;
}

ImageLayout::ImageLayout(const Manifest& manifest) {
  for (const ArrayExtent& array : manifest.arrays) {
    const std::uint64_t rest = array.bytes() % block_bytes;
    arrays.push_back({rests_offset, array.bytes() - rest, 0, rest});
    rests_offset += array.bytes() - rest;
  }
  description_offset = rests_offset;
  for (Array& array : arrays) {
    array.rest_offset = description_offset;
    description_offset += array.rest_bytes;
  }
}

void write_image(const SnapshotView& snapshot, PartWriter& part, PartHeader header, bool full,
                 std::uint64_t buffer_bytes, const StopFlag& stop) {
  require_readable(snapshot.manifest());
  const ImageLayout layout(snapshot.manifest());
  std::string ending = describe(snapshot.manifest());
  ending += Encoder().u64(ending.size()).bytes();
  header.bytes = layout.description_offset + ending.size();
  part.begin(std::move(header), full);

  ImageWrite write(snapshot, part, layout, buffer_bytes);
  for (std::size_t array = 0; array < layout.arrays.size(); ++array) {
    write.write_blocks(array, stop);
    write.pack_rest(array);
  }
  for (std::size_t at = 0; at < ending.size(); at += block_bytes) {
    write.pack(bytes_of(std::string_view(ending).substr(at, block_bytes)));
  }
  write.flush();
  part.finish();
}

StoredImage::StoredImage(PartReader part)
    : part_(std::move(part)), manifest_(read_description(part_)), layout_(manifest_) {}

void StoredImage::require_arrays_of(const Manifest& first) const {
  if (std::ranges::equal(first.arrays, manifest_.arrays, [](const auto& a, const auto& b) {
        return a.spec->name == b.spec->name && a.spec->stores_like(*b.spec) &&
               (!a.spec->has(replicated) || a.rows == b.rows);
      }))
    return;
  fail(ErrorCode::damaged, {.path = path()}, "it has other arrays than rank 0 saved");
}

void StoredImage::read(std::size_t array, std::uint64_t offset, std::span<std::byte> bytes) {
  const ImageLayout::Array& where = layout_.arrays[array];
  blaming(manifest_.arrays[array].spec->name, [&] {
    if (offset < where.blocks_bytes) {
      const std::size_t length = std::min<std::uint64_t>(bytes.size(), where.blocks_bytes - offset);
      part_.read(where.blocks_offset + offset, bytes.first(length));
      offset += length;
      bytes = bytes.subspan(length);
    }
    if (!bytes.empty()) part_.read(where.rest_offset + (offset - where.blocks_bytes), bytes);
  });
}

}  // namespace belay::detail
