#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/patch_format.hpp"
#include "belay/patches.hpp"
#include "encode/block_pass.hpp"
#include "mallocplus/spaces.hpp"

namespace belay::detail {

/// A buffer that holds pieces of patches. Snapshots share it while they share any of those.
struct Slab {
  Buffer buffer;
  std::uint64_t bytes = 0;
};

/// A patch is stored in pieces of whole elements, each with a checksum of its own, so that it can
/// be shared wherever its neighbours have moved it in the order.
struct PatchPiece {
  std::uint64_t start;  ///< In the bytes of all patches in a row.
  std::uint64_t checksum;
  std::uint64_t offset;  ///< In its slab.
  std::uint32_t slab;
  std::uint32_t bytes;
};

/// Of every piece of a patch but the last.
inline std::uint64_t patch_piece_bytes(const ArraySpec& spec) {
  return block_bytes / spec.row_bytes * spec.row_bytes;
}

inline std::uint64_t patch_piece_count(std::uint64_t bytes, std::uint64_t piece_bytes) {
  return bytes <= piece_bytes ? std::uint64_t{bytes != 0} : (bytes + piece_bytes - 1) / piece_bytes;
}

/// One rank's saved patches of one name, in the order of their keys. Filled once, through the
/// spans, and then sealed.
class SavedPatches {
 public:
  static std::uint64_t index_bytes(const ArraySpec& spec, std::uint64_t patches,
                                   std::uint64_t pieces);
  /// `index` has index_bytes().
  SavedPatches(const ArraySpec& spec, std::uint64_t patches, std::uint64_t pieces, Buffer index);
  /// From the rows of a table in any order, whose patches lie in `data` one after another.
  static std::shared_ptr<SavedPatches> from_table(const ArraySpec& spec, BufferPool& pool,
                                                  std::span<const std::uint64_t> table,
                                                  Buffer data);

  [[nodiscard]] std::uint64_t size() const { return patches_; }
  [[nodiscard]] std::uint64_t bytes() const;
  /// Offsets count from this rank's first element.
  [[nodiscard]] std::span<std::uint64_t> table() const { return words(0, patches_ * row_words_); }
  [[nodiscard]] std::span<std::uint64_t> row(std::uint64_t patch) const {
    return words(patch * row_words_, row_words_);
  }
  [[nodiscard]] PatchInfo info(std::uint64_t patch) const;
  [[nodiscard]] std::span<std::uint64_t> versions() const {
    return words(patches_ * row_words_, patches_);
  }
  [[nodiscard]] std::span<PatchPiece> pieces() const;
  /// In the space of its slab.
  [[nodiscard]] std::span<std::byte> bytes_of(const PatchPiece& piece) const {
    return {slabs[piece.slab].buffer.data() + piece.offset, piece.bytes};
  }
  /// The patch that has this element, counted through all patches.
  [[nodiscard]] std::uint64_t patch_with(std::uint64_t element) const;

  void seal();
  /// Throws ErrorCode::damaged if anything but the slabs has changed since seal().
  void verify_index() const;
  /// Copies bytes of all patches in a row to the host, and verifies them. Any thread may call it.
  void read(std::uint64_t offset, std::span<std::byte> destination, DeviceContext* gpu) const;
  [[noreturn]] void fail_damaged(std::uint64_t key) const;

  Buffer index;
  std::vector<Slab> slabs;
  bool has_checksums = false;
  std::uint64_t key_hash = 0;
  /// Set once damage is found in it or in a copy that it shares with, which ends the sharing.
  std::shared_ptr<std::atomic<bool>> is_distrusted = std::make_shared<std::atomic<bool>>(false);

 private:
  [[nodiscard]] std::span<std::uint64_t> words(std::uint64_t first, std::uint64_t count) const {
    return {reinterpret_cast<std::uint64_t*>(index.data()) + first, count};
  }
  [[nodiscard]] std::uint64_t index_checksum() const;

  std::uint64_t element_bytes_;
  std::uint64_t row_words_;
  std::uint64_t patches_;
  std::uint64_t pieces_;
  std::uint64_t sealed_checksum_ = 0;
};

using SavedPatchesPtr = std::shared_ptr<const SavedPatches>;

/// The number of elements of the patch in a table's row. Throws if that is past the limit.
inline std::uint64_t elements_in(std::span<const std::uint64_t> row) {
  return Shape(row.subspan(patch_row::shape)).elements();
}

}  // namespace belay::detail
