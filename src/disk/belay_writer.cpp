#include "disk/belay_writer.hpp"

#include <algorithm>
#include <deque>
#include <memory>

#include "disk/appender.hpp"
#include "disk/names.hpp"
#include "disk/piece_encoder.hpp"
#include "encode/block_pass.hpp"

namespace belay::detail {
namespace {

std::size_t piece_bytes_for(const DiskOptions& options) {
  constexpr std::uint64_t most_blocks = 32;
  return block_bytes *
         std::clamp<std::uint64_t>(options.buffer_bytes / 8 / block_bytes, 1, most_blocks);
}

class BelayWriter {
 public:
  BelayWriter(Draft& draft, Threading threading)
      : draft_(draft),
        order_(draft.order),
        background_may_call_mpi_(threading != Threading::local_work),
        piece_bytes_(piece_bytes_for(order_.options)),
        encoder_(order_.options.compression) {}

  /// Offsets depend on the compressed sizes. So this compresses everything, and keeps as much of
  /// the result as the buffer allows; the rest is compressed again when it is written.
  void measure() {
    const std::uint64_t in_use = (2 * piece_bytes_) + (6 * Appender::capacity);
    std::uint64_t room = std::max(order_.options.buffer_bytes, in_use) - in_use;
    for (std::size_t view = 0; view < order_.views.size(); ++view) {
      std::uint64_t total = 0;
      for (std::size_t array = 0; array < draft_.arrays(); ++array) {
        for (std::uint64_t at = 0; at < draft_.bytes(view, array); at += piece_bytes_) {
          const Piece piece = encode(view, array, at);
          total += piece.data.size();
          room -= std::min(room, piece.data.size() + piece.records.size_bytes() + 2 * sizeof(Kept));
          if (room == 0) continue;
          kept_.push_back({{piece.records.begin(), piece.records.end()},
                           {piece.data.begin(), piece.data.end()}});
        }
      }
      draft_.segments[view].data_bytes = total;
    }
  }

  /// Through MPI-IO at any thread level, since some hints count only when a file is made.
  void create() {
    if (draft_.rank != 0) return;
    draft_.describe();
    const auto main = open(0, OpenMode::create, true);
    const std::uint64_t start = draft_.header.catalog_offset;
    main->reserve(start, draft_.header.end(draft_.catalog.contents.ranks) - start);
    main->close();
    if (!draft_.header.has(feature::subfiles)) return;
    // The unfinished file is how the next job knows that these subfiles are leftovers.
    order_.files.sync_folder(folder_of(draft_.partial));
    order_.files.make_folder(subfile_folder_of(draft_.partial));
    for (std::size_t file = 1; file <= draft_.catalog.subfile_bytes.size(); ++file) {
      open(file, OpenMode::create, true)->close();
    }
  }

  void write_segments() {
    std::unique_ptr<File> file;
    for (std::size_t view = 0; view < order_.views.size(); ++view) {
      const WriterRecord& segment = draft_.segments[view];
      if (!file) file = open(segment.file, OpenMode::write, background_may_call_mpi_);
      write_segment(*file, view);
      const bool last = view + 1 == order_.views.size();
      if (last) draft_.done_with_views = true;
      if (last || draft_.segments[view + 1].file != segment.file) {
        file->sync();
        file->close();
        file.reset();
      }
    }
  }

  void finish() {
    if (draft_.rank != 0) return;
    const auto main = open(0, OpenMode::write, background_may_call_mpi_);
    draft_.write_head(*main, 0);
    if (order_.options.md5) {
      main->sync();
      draft_.compute_digests();
      draft_.write_head(*main, 0);
    }
    main->sync();
    main->close();
    if (draft_.header.has(feature::subfiles)) {
      order_.files.sync_folder(subfile_folder_of(draft_.partial));
      order_.files.sync_folder(folder_of(draft_.partial));
    }
    draft_.throw_if_stopped();
    order_.publish(draft_);
  }

 private:
  struct Kept {
    std::vector<BlockRecord> records;
    std::vector<std::byte> data;
  };

  std::unique_ptr<File> open(std::uint64_t file, OpenMode mode, bool through_mpi) {
    const auto path = draft_.path_of(file);
    if (!through_mpi) return order_.files.open(path, mode);
    return order_.files.open_through_mpi(path, mode, order_.self, order_.options.hints);
  }

  Piece encode(std::size_t view, std::size_t array, std::uint64_t offset) {
    draft_.throw_if_stopped();
    return encoder_.encode(
        *order_.views[view], array, offset,
        std::min<std::uint64_t>(piece_bytes_, draft_.bytes(view, array) - offset));
  }

  void write_segment(File& file, std::size_t view) {
    const WriterRecord& segment = draft_.segments[view];
    const std::uint64_t id = draft_.header.file_id;
    const std::uint64_t end = segment.end(draft_.arrays());
    file.reserve(segment.offset, end - segment.offset);
    Appender extents(file, 0, segment.offset);
    Appender blocks(file, 0, segment.blocks_offset(draft_.arrays()));
    Appender data(file, 0, segment.data_offset(draft_.arrays()));
    std::uint64_t first_block = 0;
    for (std::size_t array = 0; array < draft_.arrays(); ++array) {
      const std::uint64_t start = data.position();
      for (std::uint64_t at = 0; at < draft_.bytes(view, array); at += piece_bytes_) {
        const Piece piece =
            kept_.empty() ? encode(view, array, at) : Piece{kept_[0].records, kept_[0].data};
        std::uint64_t offset = data.position();
        if (piece.data.size() > end - offset) fail_as_changed();
        for (BlockRecord record : piece.records) {
          record.offset = std::exchange(offset, offset + record.data_bytes);
          blocks.append_record(record, id);
        }
        data.append(piece.data);
        if (!kept_.empty()) kept_.pop_front();
      }
      extents.append_record(draft_.next_extent(view, array, first_block, data.position() - start),
                            id);
    }
    if (data.position() != end) fail_as_changed();
    extents.flush();
    blocks.flush();
    data.flush();
  }

  [[noreturn]] static void fail_as_changed() {
    fail(ErrorCode::damaged, "the snapshot in memory changed while it was being written");
  }

  Draft& draft_;
  const WriteOrder& order_;
  bool background_may_call_mpi_;
  std::size_t piece_bytes_;
  PieceEncoder encoder_;
  std::deque<Kept> kept_;
};

}  // namespace

std::vector<Phase> belay_phases(Draft& draft, Threading threading) {
  const auto writer = std::make_shared<BelayWriter>(draft, threading);
  std::vector<Phase> phases{
      {.exchange = [&draft](const Exchange& exchange) { draft.count_rows(exchange); }},
      {.exchange = [&draft](const Exchange& exchange) { draft.place_segments(exchange); },
       .work = [writer] { writer->create(); },
       .brief = true},
      {.work = [writer] { writer->write_segments(); }},
      {.work = [writer] { writer->finish(); }}};
  if (draft.header.has(feature::compressed)) phases[0].work = [writer] { writer->measure(); };
  return phases;
}

}  // namespace belay::detail
