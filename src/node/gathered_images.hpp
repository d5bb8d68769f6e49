#pragma once

#include <deque>
#include <functional>

#include "comm/comm.hpp"
#include "node/image.hpp"
#include "node/part_reader.hpp"

namespace belay::detail {

/// A stored image, as if it were still a snapshot.
class ImageView final : public SnapshotView {
 public:
  explicit ImageView(PartReader part) : image_(std::move(part)) {}

  [[nodiscard]] const StoredImage& image() const { return image_; }
  [[nodiscard]] const Manifest& manifest() const override { return image_.manifest(); }
  [[nodiscard]] bool needs_staging(std::size_t /*array*/) const override { return true; }
  [[nodiscard]] std::span<const std::uint64_t> checksums(std::size_t /*array*/) const override {
    return {};
  }
  [[nodiscard]] std::span<const std::byte> read(std::size_t array, std::uint64_t offset,
                                                std::size_t length,
                                                std::span<std::byte> staging) const override {
    image_.read(array, offset, staging.first(length));
    return staging.first(length);
  }

 private:
  mutable StoredImage image_;
};

struct GatheredImages {
  /// Ranks in a row, which follow those of the process before. Only processes beyond the copy's
  /// number of ranks have none.
  std::deque<ImageView> views;
  int rebuilt = 0;  ///< From parity, on all processes.
};

/// Collective. Shares out the images of a copy, whoever has found its parts. One that its process
/// does not hold whole is rebuilt into a file that `scratch` names, which is gone on return.
GatheredImages gather_images(const Comm& comm, FileSystem& files, const SlotCopy& copy,
                             std::span<const FoundPart> found,
                             const std::filesystem::path& shown_path,
                             const std::function<std::filesystem::path()>& scratch);

}  // namespace belay::detail
