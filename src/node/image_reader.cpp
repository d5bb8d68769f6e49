#include "node/image_reader.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "comm/transfer.hpp"
#include "io/description.hpp"
#include "node/image.hpp"

namespace belay::detail {
namespace {

constexpr std::uint64_t piece_bytes = 4 * block_bytes;

bool lies_within(const RowRange& inner, const RowRange& outer) {
  return inner.count == 0 || (inner.first >= outer.first && inner.count <= outer.count &&
                              inner.first - outer.first <= outer.count - inner.count);
}

class ImageReader final : public SnapshotReader {
 public:
  ImageReader(const Comm& comm, const std::function<PartReader()>& open) : comm_(comm) {
    std::string description;
    comm_.agree([&] {
      image_.emplace(open());
      if (comm_.rank() == 0) description = describe(image_->manifest());
    });
    description = comm_.broadcast(std::move(description), 0);
    std::vector<std::int64_t> totals;
    comm_.agree([&] { totals = adopt(decode_description(description)); });
    std::vector<std::int64_t> firsts = totals;
    if (!totals.empty()) {
      comm_.sum_below(firsts);
      comm_.sum(totals);
    }
    for (std::size_t at = 0; at < totals.size(); ++at) {
      const ArrayExtent& array = image_->manifest().arrays[at];
      const bool is_copy = array.spec->has(replicated);
      held_[at] = {is_copy ? 0 : static_cast<std::uint64_t>(firsts[at]), array.rows};
      contents_.arrays[at].rows = is_copy ? array.rows : totals[at];
    }
  }

  const Contents& contents() const override { return contents_; }
  std::vector<RowRange> written_rows() override { return held_; }

  void read(std::span<const ReadRequest> requests) override {
    std::vector<std::int64_t> recut(requests.size());
    comm_.agree([&] {
      for (std::size_t at = 0; at < requests.size(); ++at) {
        const auto& [array, rows, destination] = requests[at];
        if (array >= held_.size() || !lies_within(rows, {0, contents_.arrays[array].rows})) {
          fail(ErrorCode::invalid_argument, "a read asks for rows that the snapshot does not have");
        }
        recut[at] = lies_within(rows, held_[array]) ? 0 : 1;
        if (recut[at] != 0 || rows.count == 0) continue;
        image_->read(array, (rows.first - held_[array].first) * row_bytes(array),
                     {destination, rows.count * row_bytes(array)});
      }
    });
    if (!recut.empty()) comm_.max(recut);
    for (std::size_t at = 0; at < requests.size(); ++at) {
      if (recut[at] != 0) read_across_ranks(requests[at]);
    }
  }

  bool is_shared() const override { return false; }

  void read_here(std::size_t array, std::uint64_t offset, std::span<std::byte> bytes) override {
    const RowRange held{held_[array].first * row_bytes(array),
                        held_[array].count * row_bytes(array)};
    if (!lies_within({offset, bytes.size()}, held))
      fail(ErrorCode::damaged, {.path = image_->path()},
           "its table has patches that another rank saved");
    image_->read(array, offset - held.first, bytes);
  }

 private:
  std::uint64_t row_bytes(std::size_t array) const {
    return image_->manifest().arrays[array].spec->row_bytes;
  }

  // As in a file, the attributes are those of rank 0. Returns this rank's rows.
  std::vector<std::int64_t> adopt(const Manifest& first) {
    const Manifest& mine = image_->manifest();
    image_->require_arrays_of(first);
    contents_ = {.info = mine.info,
                 .ranks = comm_.size(),
                 .schema_version = first.schema_version,
                 .attributes = first.attributes,
                 .conserved = *first.conserved};
    if (first.process_grid) contents_.process_grid = *first.process_grid;
    std::vector<std::int64_t> rows;
    for (const auto& [spec, count] : first.arrays) {
      contents_.arrays.push_back(stored_array(*spec));
      rows.push_back(static_cast<std::int64_t>(mine.arrays[rows.size()].rows));
    }
    held_.resize(rows.size());
    return rows;
  }

  void read_across_ranks(const ReadRequest& request) {
    const std::size_t array = request.array;
    const RowRange& held = held_[array];
    Comm::Words mine;
    for (const std::uint64_t word :
         {held.first, held.count, request.rows.first, request.rows.count}) {
      mine.push_back(static_cast<std::int64_t>(word));
    }
    const Comm::Words all = comm_.gather_on_all(mine);
    const auto range_at = [&](int word) {
      return RowRange{static_cast<std::uint64_t>(all[word]),
                      static_cast<std::uint64_t>(all[word + 1])};
    };
    // The pieces of what both ranges have, at offsets within the first.
    const auto overlap = [&](int peer, const RowRange& a, const RowRange& b) {
      const std::uint64_t end = std::min(a.first + a.count, b.first + b.count) * row_bytes(array);
      std::vector<Parcel> pieces;
      for (auto at = std::max(a.first, b.first) * row_bytes(array); at < end; at += piece_bytes) {
        pieces.push_back(
            {peer, std::min(piece_bytes, end - at), 0, at - (a.first * row_bytes(array))});
      }
      return pieces;
    };
    std::vector<Parcel> arriving;
    TransferPlan plan;
    for (int peer = 0; peer < comm_.size(); ++peer) {
      std::ranges::copy(overlap(peer, held, range_at((4 * peer) + 2)),
                        std::back_inserter(plan.sends));
      std::ranges::copy(overlap(peer, request.rows, range_at(4 * peer)),
                        std::back_inserter(arriving));
    }
    for (const Parcel& piece : arriving) plan.steps.push_back({piece});
    plan.fetch = [&](const Parcel& piece, std::span<std::byte> room) {
      image_->read(array, piece.offset, room);
      return room;
    };
    plan.consume = [&](std::size_t step, std::span<std::byte* const> pieces) {
      std::memcpy(request.destination + arriving[step].offset, pieces[0], arriving[step].length);
    };
    transfer(comm_, std::move(plan));
  }

  Comm comm_;
  std::optional<StoredImage> image_;
  Contents contents_;
  std::vector<RowRange> held_;
};

}  // namespace

std::unique_ptr<SnapshotReader> make_image_reader(const Comm& comm,
                                                  const std::function<PartReader()>& open) {
  return std::make_unique<ImageReader>(comm, open);
}

}  // namespace belay::detail
