#include "disk/hdf5/writer.hpp"

#include <algorithm>

#include "disk/hdf5/field_grids.hpp"
#include "disk/hdf5/support.hpp"
#include "disk/native/piece_encoder.hpp"
#include "encode/block_pass.hpp"
#include "io/codec.hpp"

namespace belay::detail {
namespace {

// Rank 0 lays the file out. A contiguous dataset is then a plain range of bytes, which the ranks
// write as they would a .belay file: that needs no locks, and fails cleanly on a full disk.
class Hdf5Writer {
 public:
  explicit Hdf5Writer(Draft& draft) : draft_(draft), order_(draft.order) {}

  void count_rows(const Comm& comm) {
    grids_.add_to(comm, draft_);
    draft_.count_rows(comm);
  }

  void create() {
    addresses_.resize(draft_.arrays() + 2);
    first_blocks_.resize(order_.views.size());
    for (const WriterRecord& segment : draft_.segments) checksums_.emplace_back(segment.blocks);
    if (draft_.rank != 0) return;
    draft_.describe();
    h5::writing(draft_.partial, [&] { addresses_ = create_hdf5_skeleton(draft_); });
  }

  void write_datasets(const Comm& comm) {
    comm.sum(addresses_);
    draft_.base = addresses_[draft_.arrays()];
    if (order_.options.compression != Compression::none) {
      write_hdf5_chunks(comm, draft_, grids_, [this](auto... where) { return take(where...); });
      draft_.shared.file(0).drop_cache();
      return;
    }
    // Seams are held in memory, so they are swapped whenever there may be many.
    for (std::size_t next = 0; next < draft_.arrays();) {
      const std::size_t first = next;
      for (std::uint64_t held = 0;
           next < draft_.arrays() && held <= order_.options.buffer_bytes / 8;) {
        held += std::min(draft_.catalog.array_bytes(next++), 2 * SharedWrite::page_bytes);
      }
      for (std::size_t array = first; array < next; ++array) write_contiguous(comm, array);
      if (next == draft_.arrays()) return;
      draft_.shared.swap_seams(comm);
      draft_.shared.write_seams();
    }
  }

  void write_index() {
    const std::uint64_t id = draft_.header.file_id;
    const std::size_t arrays = draft_.arrays();
    const std::uint64_t rows_bytes = 8 * order_.views.size() * arrays;
    const std::uint64_t rows_offset = addresses_.back() + (draft_.rank * rows_bytes);
    SharedWrite::Range own_rows(draft_.shared, 0, rows_offset, rows_bytes, rows_bytes);
    Appender rows(own_rows, 0, rows_offset);
    for (std::size_t view = 0; view < order_.views.size(); ++view) {
      const WriterRecord& segment = draft_.segments[view];
      SharedWrite::Range own = draft_.range_of(segment);
      Appender extents(own, draft_.base, segment.offset);
      Appender blocks(own, draft_.base, segment.blocks_offset(arrays));
      std::uint64_t first_block = 0;
      for (std::size_t array = 0; array < arrays; ++array) {
        const std::uint64_t length = draft_.bytes(view, array);
        const ExtentRecord extent = draft_.next_extent(view, array, first_block, length);
        const std::uint64_t start = extent.first_row * draft_.catalog.specs[array]->row_bytes;
        append_record(extents, extent, id);
        rows.append(bytes_of(Encoder().u64(extent.rows).bytes()));
        for (std::uint64_t at = 0; at < length; at += block_bytes) {
          append_record(blocks,
                        BlockRecord{start + at, std::min<std::uint64_t>(block_bytes, length - at),
                                    checksums_[view][extent.first_block + (at / block_bytes)]},
                        id);
        }
      }
      extents.flush();
      blocks.flush();
    }
    rows.flush();
    draft_.share_head();
  }

 private:
  // See TakeBytes. Notes their blocks' checksums.
  std::span<const std::byte> take(std::size_t view, std::size_t array, std::uint64_t offset,
                                  std::size_t length) {
    const std::uint64_t bytes = draft_.bytes(view, array);
    const std::uint64_t start = offset / block_bytes * block_bytes;
    const std::uint64_t end = std::min(block_count(offset + length) * block_bytes, bytes);
    const Piece piece = encoder_.encode(*order_.views[view], array, start, end - start);
    std::ranges::transform(piece.records,
                           &checksums_[view][first_blocks_[view] + (start / block_bytes)],
                           &BlockRecord::checksum);
    if (offset + length == bytes) first_blocks_[view] += block_count(bytes);
    return piece.data.subspan(offset - start, length);
  }

  void write_contiguous(const Comm& comm, std::size_t array) {
    const std::uint64_t start =
        addresses_[array] + (draft_.first_rows[array] * draft_.catalog.specs[array]->row_bytes);
    std::uint64_t total = 0;
    for (std::size_t view = 0; view < order_.views.size(); ++view)
      total += draft_.bytes(view, array);
    SharedWrite::Range own(draft_.shared, 0, start, total, 0);
    Appender out(own, 0, start);
    const std::uint64_t piece_bytes = draft_.piece_bytes();
    for (std::size_t view = 0; view < order_.views.size(); ++view) {
      const std::uint64_t bytes = draft_.bytes(view, array);
      const bool is_grid = grids_.has(array);
      for (std::uint64_t at = 0; is_grid ? comm.any(at < bytes) : at < bytes;) {
        const std::uint64_t length = std::min(piece_bytes, bytes - at);
        if (is_grid) grids_.fetch(comm, view, array, at, length);
        if (length != 0) out.append(take(view, array, at, length));
        at += length;
      }
    }
    out.flush();
  }

  Draft& draft_;
  const WriteOrder& order_;
  Hdf5Addresses addresses_;
  FieldGrids grids_;
  PieceEncoder encoder_{Compression::none};
  std::vector<std::vector<std::uint64_t>> checksums_;  // Per view, of all its blocks.
  std::vector<std::uint64_t> first_blocks_;            // Per view, of the array being written.
};

}  // namespace

std::vector<Phase> hdf5_phases(Draft& draft) {
  const auto writer = std::make_shared<Hdf5Writer>(draft);
  return {{.exchange = [writer](const Comm& comm) { writer->count_rows(comm); }},
          {.exchange = [&draft](const Comm& comm) { draft.place_segments(comm); },
           .work = [writer] { writer->create(); }},
          {.exchange = [writer](const Comm& comm) { writer->write_datasets(comm); },
           .work = [writer] { writer->write_index(); }}};
}

}  // namespace belay::detail
