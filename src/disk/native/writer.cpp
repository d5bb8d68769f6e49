#include "disk/native/writer.hpp"

#include <algorithm>
#include <deque>
#include <memory>

#include "disk/folder/names.hpp"
#include "disk/native/piece_encoder.hpp"
#include "encode/block_pass.hpp"
#include "io/appender.hpp"

namespace belay::detail {
namespace {

class BelayWriter {
 public:
  explicit BelayWriter(Draft& draft)
      : draft_(draft),
        order_(draft.order),
        piece_bytes_(draft.piece_bytes()),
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

  void create() {
    if (draft_.rank != 0) return;
    draft_.describe();
    const auto main = draft_.create(0);
    const std::uint64_t start = draft_.header.catalog_offset;
    main->reserve(start, draft_.header.end(draft_.catalog.contents.ranks) - start);
    main->close();
    if (draft_.header.has(feature::subfiles)) create_subfiles();
    if (order_.spare_id != 0) take_over_spare(draft_);
  }

  void write_segments() {
    for (std::size_t view = 0; view < order_.views.size(); ++view) write_segment(view);
    draft_.share_head();
  }

 private:
  struct Kept {
    std::vector<BlockRecord> records;
    std::vector<std::byte> data;
  };

  void create_subfiles() {
    // The unfinished file is how the next job knows that these subfiles are leftovers.
    order_.files.sync_folder(folder_of(draft_.partial));
    if (order_.spare_id != 0) return;
    order_.files.make_folder(subfile_folder_of(draft_.partial));
    for (std::size_t file = 1; file <= draft_.catalog.subfile_bytes.size(); ++file) {
      draft_.create(file)->close();
    }
  }

  // What the spare holds of this rank, unless it is time to write everything.
  [[nodiscard]] const PageSums* sums_to_trust() const {
    const PageSums* const sums = order_.history->find(order_.spare_id);
    return sums != nullptr && sums->writes < order_.options.full_write_every ? sums : nullptr;
  }

  Piece encode(std::size_t view, std::size_t array, std::uint64_t offset) {
    order_.flags.throw_if_set();
    return encoder_.encode(
        *order_.views[view], array, offset,
        std::min<std::uint64_t>(piece_bytes_, draft_.bytes(view, array) - offset));
  }

  void write_segment(std::size_t view) {
    const WriterRecord& segment = draft_.segments[view];
    const std::uint64_t id = draft_.header.file_id;
    const std::uint64_t end = segment.end(draft_.arrays());
    draft_.shared.file(segment.file).reserve(segment.offset, end - segment.offset);
    SharedWrite::Range file = draft_.range_of(segment);
    Appender extents(file, 0, segment.offset);
    Appender blocks(file, 0, segment.blocks_offset(draft_.arrays()));
    const std::uint64_t data_offset = segment.data_offset(draft_.arrays());
    std::optional<ChangedPages> changed;
    if (order_.history != nullptr) {
      // Other nodes are about to change pages that this one may remember.
      draft_.shared.file(segment.file).drop_cache();
      // The seams, and the pages beside them that are read back, are always written.
      constexpr std::uint64_t margin = 2 * SharedWrite::page_bytes;
      changed.emplace(file, segment.file, data_offset + margin, end - std::min(end, margin),
                      sums_to_trust());
    }
    Appender data(changed ? static_cast<ByteSink&>(*changed) : file, 0, data_offset);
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
          append_record(blocks, record, id);
        }
        data.append(piece.data);
        if (!kept_.empty()) kept_.pop_front();
      }
      append_record(extents, draft_.next_extent(view, array, first_block, data.position() - start),
                    id);
    }
    if (data.position() != end) fail_as_changed();
    extents.flush();
    blocks.flush();
    data.flush();
    if (!changed) return;
    draft_.page_sums = changed->take_sums();
    if (const PageSums* const before = sums_to_trust())
      draft_.page_sums.writes = before->writes + 1;
  }

  [[noreturn]] static void fail_as_changed() {
    fail(ErrorCode::damaged, "the snapshot in memory changed while it was being written");
  }

  Draft& draft_;
  const WriteOrder& order_;
  std::size_t piece_bytes_;
  PieceEncoder encoder_;
  std::deque<Kept> kept_;
};

}  // namespace

std::vector<Phase> belay_phases(Draft& draft) {
  const auto writer = std::make_shared<BelayWriter>(draft);
  std::vector<Phase> phases{{.exchange = [&draft](const Comm& comm) { draft.count_rows(comm); }},
                            {.exchange = [&draft](const Comm& comm) { draft.place_segments(comm); },
                             .work = [writer] { writer->create(); },
                             .brief = true},
                            {.work = [writer] { writer->write_segments(); }}};
  if (draft.header.has(feature::compressed)) phases[0].work = [writer] { writer->measure(); };
  return phases;
}

}  // namespace belay::detail
