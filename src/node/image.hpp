#pragma once

#include <string>
#include <vector>

#include "base/manifest.hpp"
#include "comm/request.hpp"
#include "node/part_reader.hpp"
#include "node/part_writer.hpp"

// An image is one rank's snapshot as one run of bytes: the whole blocks of all arrays, then what
// is left of each, then the description. So most blocks keep the checksums that the snapshot has
// for them, and small arrays waste no room. All calls are local.

namespace belay::detail {

/// `header` lacks only the size. Verifies what it copies, and skips what `part` holds already.
void write_image(const SnapshotView& snapshot, PartWriter& part, PartHeader header, bool full,
                 std::uint64_t buffer_bytes, const StopFlag& stop);

std::string describe(const Manifest& manifest);
Manifest decode_description(std::string_view description);

/// Where the arrays of an image lie.
struct ImageLayout {
  struct Array {
    std::uint64_t blocks_offset;
    std::uint64_t blocks_bytes;
    std::uint64_t rest_offset;
    std::uint64_t rest_bytes;
  };

  explicit ImageLayout(const Manifest& manifest);

  std::vector<Array> arrays;
  std::uint64_t rests_offset = 0;
  std::uint64_t description_offset = 0;
};

class StoredImage {
 public:
  explicit StoredImage(PartReader part);

  [[nodiscard]] const Manifest& manifest() const { return manifest_; }
  [[nodiscard]] const ImageLayout& layout() const { return layout_; }
  [[nodiscard]] const std::filesystem::path& path() const { return part_.path(); }
  /// Throws unless it has the arrays of the first rank's image.
  void require_arrays_of(const Manifest& first) const;
  /// Verified. The range must lie within the array.
  void read(std::size_t array, std::uint64_t offset, std::span<std::byte> bytes);

 private:
  PartReader part_;
  Manifest manifest_;
  ImageLayout layout_;
};

}  // namespace belay::detail
