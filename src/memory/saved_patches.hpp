#pragma once

#include <algorithm>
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
#include "memory/pass_job.hpp"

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
  std::uint64_t offset;  ///< In its slab or, if it is borrowed, the number of its patch.
  std::uint32_t slab;
  std::uint32_t bytes;
};

/// Where a piece lies in the bytes of its patch.
struct PieceCut {
  std::uint64_t offset;
  std::uint64_t bytes;
  std::size_t plane;
};

/// Cuts patches into pieces. A piece of a field has whole cells of one plane, so that one set of
/// checks and sums applies to all of it.
class PieceCutter {
 public:
  explicit PieceCutter(const ArraySpec& spec)
      : element_bytes_(spec.row_bytes), planes_(spec.field ? spec.field->planes() : 1) {
    const std::uint64_t cell_bytes = element_bytes_ * (spec.field ? spec.field->lanes() : 1);
    piece_bytes_ = block_bytes / cell_bytes * cell_bytes;
  }

  [[nodiscard]] std::uint64_t count(std::uint64_t elements) const {
    const std::uint64_t bytes = plane_bytes(elements);
    return planes_ * (bytes <= piece_bytes_ ? std::uint64_t{bytes != 0}
                                            : (bytes + piece_bytes_ - 1) / piece_bytes_);
  }

  template <class Visit>
  void for_each(std::uint64_t elements, Visit&& visit) const {
    const std::uint64_t bytes = plane_bytes(elements);
    for (std::size_t plane = 0; plane < planes_; ++plane) {
      for (std::uint64_t at = 0; at < bytes; at += piece_bytes_)
        visit(PieceCut{(plane * bytes) + at, std::min(piece_bytes_, bytes - at), plane});
    }
  }

 private:
  [[nodiscard]] std::uint64_t plane_bytes(std::uint64_t elements) const {
    return (planes_ == 1 ? elements : elements / planes_) * element_bytes_;
  }

  std::uint64_t element_bytes_;
  std::size_t planes_;
  std::uint64_t piece_bytes_;
};

/// One rank's saved patches of one name, in the order of their keys. Filled once, through the
/// spans, and then sealed.
class SavedPatches {
 public:
  static std::uint64_t index_bytes(const ArraySpec& spec, std::uint64_t patches,
                                   std::uint64_t pieces);
  /// `index` has index_bytes().
  SavedPatches(SpecPtr spec, std::uint64_t patches, std::uint64_t pieces, Buffer index);
  /// From the rows of a table in any order, whose patches lie in `data` one after another.
  static std::shared_ptr<SavedPatches> from_table(const SpecPtr& spec, BufferPool& pool,
                                                  const PatchTable& table, Buffer data);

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

  [[nodiscard]] Space space_of(const PatchPiece& piece) const {
    return borrowed ? (spec_->has(on_device) ? Space::device : Space::host)
                    : slabs[piece.slab].buffer.space();
  }
  [[nodiscard]] bool is_borrowed_on(Space space) const {
    return borrowed && spec_->has(on_device) == (space == Space::device);
  }
  /// A job that reads the piece, with a kernel if `gpu` is set.
  [[nodiscard]] PassJob reading(const PatchPiece& piece, DeviceContext* gpu) const;
  /// The same patches in a row in `data`, which has bytes() and is yet to be filled.
  [[nodiscard]] std::shared_ptr<SavedPatches> in_one_slab(Buffer new_index, Buffer data) const;
  /// Copies pieces that follow each other from the GPU to pinned memory, with one kernel wherever
  /// they lie. Any thread may call it.
  void download(std::span<const PatchPiece> run, std::byte* pinned, DeviceContext& gpu,
                DeviceStream stream) const;

  void seal();
  /// Throws ErrorCode::damaged if anything but the slabs has changed since seal().
  void verify_index() const;
  /// Copies bytes of all patches in a row to the host, and verifies them. Any thread may call it.
  void read(std::uint64_t offset, std::span<std::byte> destination, DeviceContext* gpu) const;
  [[noreturn]] void fail_damaged(std::uint64_t key) const;
  [[nodiscard]] PatchTable copy_of_table() const {
    return PatchTable(*spec_, {table().begin(), table().end()});
  }

  Buffer index;
  std::vector<Slab> slabs;
  /// In place of slabs, for patches that stay where the application has them.
  std::shared_ptr<const PatchPlaces> borrowed;
  bool has_checksums = false;
  std::uint64_t key_hash = 0;  ///< For a field, of the shapes too.
  /// Set once damage is found in it or in a copy that it shares with, which ends the sharing.
  std::shared_ptr<std::atomic<bool>> is_distrusted = std::make_shared<std::atomic<bool>>(false);

 private:
  [[nodiscard]] std::span<std::uint64_t> words(std::uint64_t first, std::uint64_t count) const {
    return {reinterpret_cast<std::uint64_t*>(index.data()) + first, count};
  }
  [[nodiscard]] std::uint64_t index_checksum() const;

  void verify(const PatchPiece& piece, std::span<const std::byte> bytes) const;

  SpecPtr spec_;
  std::uint64_t row_words_;
  std::uint64_t patches_;
  std::uint64_t pieces_;
  std::uint64_t sealed_checksum_ = 0;
};

/// As many of these as one SavedPatches::download should take.
std::span<const PatchPiece> first_download(std::span<const PatchPiece> pieces);

using SavedPatchesPtr = std::shared_ptr<const SavedPatches>;

}  // namespace belay::detail
