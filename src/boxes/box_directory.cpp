#include "boxes/box_directory.hpp"

#include <set>

#include "base/mix.hpp"
#include "boxes/box_tree.hpp"
#include "comm/exchange.hpp"

namespace belay::detail {
namespace {

constexpr std::int64_t no_cell = INT64_MAX;

Region region_of(const FieldSpec& field, const PlacedBox& box) {
  return region_between(field.domain().cell_at(box.first), field.domain().cell_at(box.last));
}

Move move_of(const FieldSpec& field, const Region& common, const Region& from, const Region& to,
             std::uint64_t plane) {
  const bool takes_all = plane == PlacedBox::all_planes;
  Move move;
  move.from_shape.fill(field.components());
  move.extents.fill(takes_all ? field.components() : 1);
  move.to_shape = move.extents;
  for (std::size_t axis = 0; axis < field.dimensions(); ++axis) {
    const std::size_t dimension = field.first_axis() + axis;
    move.extents[dimension] = common.extent(axis);
    move.from_shape[dimension] = from.extent(axis);
    move.to_shape[dimension] = to.extent(axis);
  }
  move.from = (from.place_of(common.low) * field.lanes()) + (takes_all ? 0 : plane * from.cells());
  move.to = to.place_of(common.low) * field.lanes();
  return move;
}

/// The bins are as large as they can be while each rank still gets several that are in use.
class Bins {
 public:
  Bins(const Comm& comm, const FieldSpec& field,
       std::initializer_list<std::span<const PlacedBox>> sets)
      : field_(field), ranks_(comm.size()), size_(field.domain().high) {
    if (ranks_ == 1) return;
    std::vector<double> cells;
    for (const std::span<const PlacedBox> boxes : sets) {
      double& total = cells.emplace_back();
      for (const PlacedBox& box : boxes)
        total += static_cast<double>(region_of(field, box).cells());
    }
    comm.reduce_reals(cells, MPI_SUM);
    // The sums of reals may differ between ranks in their last bits.
    const double in_use =
        std::min(std::ranges::max(cells), static_cast<double>(field.domain().cells()));
    const std::uint64_t most = comm.max(static_cast<std::int64_t>(in_use / (8.0 * ranks_)) + 1);
    while (Region{{}, size_}.cells() > most) {
      // Long rows are quicker to move.
      Coordinates lengths = size_;
      std::uint64_t& row = lengths[field.dimensions() - 1];
      row = row > 1 ? std::max<std::uint64_t>(row / 8, 2) : 1;
      std::uint64_t& longest = size_[std::ranges::max_element(lengths) - lengths.begin()];
      longest -= longest / 2;
    }
  }

  /// Calls `visit(rank, part)` for the part of the box in each bin.
  template <class Visit>
  void cut(const Region& box, Visit&& visit) const {
    if (ranks_ == 1) return visit(0, box);
    Region bins;
    for (std::size_t axis = 0; axis < field_.dimensions(); ++axis) {
      bins.low[axis] = box.low[axis] / size_[axis];
      bins.high[axis] = ((box.high[axis] - 1) / size_[axis]) + 1;
    }
    Coordinates bin = bins.low;
    do {
      Region whole;
      std::uint64_t hash = 0;
      for (std::size_t axis = 0; axis < field_.dimensions(); ++axis) {
        whole.low[axis] = bin[axis] * size_[axis];
        whole.high[axis] = whole.low[axis] + size_[axis];
        hash = mix(hash + 1, bin[axis]);
      }
      visit(static_cast<int>(mix(hash, 0) % ranks_), box.within(whole));
    } while (advance(bin, bins));
  }

 private:
  const FieldSpec& field_;
  int ranks_;
  Coordinates size_;
};

/// The boxes that reach into this rank's bins, in the order of their origins.
class Settled {
 public:
  struct Box {
    PlacedBox placed;
    Region region;
    int rank;
  };

  /// Collective.
  Settled(const Comm& comm, const FieldSpec& field, const Bins& bins,
          std::span<const PlacedBox> mine) {
    ByRank<PlacedBox> outgoing;
    std::set<int> peers;
    for (const PlacedBox& box : mine) {
      peers.clear();
      bins.cut(region_of(field, box), [&](int peer, const Region& /*part*/) {
        if (peers.insert(peer).second) outgoing[peer].push_back(box);
      });
    }
    std::vector<std::pair<PlacedBox, int>> arrived;
    std::vector<KeyedPlace> order;
    for (const auto& [peer, its] : exchange(comm, std::move(outgoing))) {
      for (const PlacedBox& box : its) {
        order.push_back({box.first, arrived.size()});
        arrived.emplace_back(box, peer);
      }
    }
    std::vector<KeyedPlace> spare;
    sort_by_key(order, spare);
    boxes.reserve(order.size());
    parts.reserve(order.size());
    for (const KeyedPlace& item : order) {
      const auto& [box, rank] = arrived[item.place];
      boxes.push_back({box, region_of(field, box), rank});
      bins.cut(boxes.back().region, [&](int peer, const Region& part) {
        if (peer == comm.rank()) parts.push_back({part, boxes.size() - 1});
      });
    }
  }

  /// Null if there is none.
  [[nodiscard]] const Box* same_as(const PlacedBox& other) const {
    const auto found = std::ranges::lower_bound(boxes, other.first, {},
                                                [](const Box& box) { return box.placed.first; });
    const bool is_it = found != boxes.end() && found->placed.first == other.first &&
                       found->placed.last == other.last;
    return is_it ? &*found : nullptr;
  }

  std::vector<Box> boxes;
  std::vector<BoxPart> parts;
};

bool may_overlap(const FieldSpec& field, const Region& one, const Region& other) {
  if (one.low == other.low) return false;
  const Region common = one.within(other);
  for (std::size_t axis = 0; axis < field.dimensions(); ++axis) {
    if (field.is_nodal(axis) && common.extent(axis) == 1) return true;
  }
  return false;
}

std::int64_t first_gap(const FieldSpec& field, const BoxTree& tree, const Region& region) {
  const auto cell = tree.first_gap(region);
  return cell ? static_cast<std::int64_t>(field.domain().place_of(*cell)) : no_cell;
}

std::optional<Coordinates> first_of_all(const Comm& comm, const FieldSpec& field,
                                        std::int64_t place) {
  place = -comm.max(-place);
  return place == no_cell ? std::nullopt : std::optional(field.domain().cell_at(place));
}

}  // namespace

std::vector<PlacedBox> placed_boxes(const FieldSpec& field, const PatchTable& table,
                                    bool numbered) {
  std::vector<PlacedBox> boxes;
  boxes.reserve(table.size());
  for (std::uint64_t at = 0; at < table.size(); ++at)
    boxes.push_back(placed(field, field.box_of(table.key(at), table.shape(at)),
                           numbered ? at : table.offset(at)));
  return boxes;
}

void require_fitting_boxes(const Comm& comm, const FieldSpec& field,
                           std::span<const PlacedBox> boxes) {
  const std::array domain{placed(field, field.domain(), 0)};
  const auto to_cover = std::span(domain).first(field.options().has_gaps ? 0 : 1);
  const Bins bins(comm, field, {boxes, to_cover.first(comm.rank() == 0 ? to_cover.size() : 0)});
  Settled settled(comm, field, bins, boxes);
  const BoxTree tree = without_overlaps(std::move(settled.parts), [&](std::uint64_t first,
                                                                      std::uint64_t second) {
    const Settled::Box& one = settled.boxes[first];
    const Settled::Box& other = settled.boxes[second];
    if (may_overlap(field, one.region, other.region)) return;
    fail(
        ErrorCode::invalid_argument, {.rank = other.rank},
        "{} overlaps {} of rank {}. Ghost cells are no part of a box, and only nodes may be shared",
        field.describe(other.region), field.describe(one.region), one.rank);
  });
  std::array cells{static_cast<std::int64_t>(tree.cells())};
  comm.sum(cells);
  const std::uint64_t missing = field.domain().cells() - cells[0];
  if (to_cover.empty() || missing == 0) return;

  std::int64_t gap = no_cell;
  bins.cut(field.domain(), [&](int peer, const Region& bin) {
    if (peer == comm.rank()) gap = std::min(gap, first_gap(field, tree, bin));
  });
  fail(ErrorCode::invalid_argument,
       "no rank has a box with cell {}, and {} of the domain's {} cells are missing in all (see "
       "FieldOptions::has_gaps)",
       to_string(field.index_of(first_of_all(comm, field, gap).value())), missing,
       field.domain().cells());
}

BoxMismatch match_boxes(const Comm& comm, const FieldSpec& field, std::span<const PlacedBox> saved,
                        std::span<const PlacedBox> wanted, Relay& relay) {
  const Bins bins(comm, field, {saved, wanted});
  Settled sources(comm, field, bins, saved);
  Settled takers(comm, field, bins, wanted);
  const BoxTree source_tree = without_overlaps(std::move(sources.parts));

  std::int64_t unsaved = no_cell;
  for (const BoxPart& part : takers.parts) {
    const Settled::Box& taker = takers.boxes[part.box];
    std::uint64_t filled = 0;
    const auto fill = [&](const Settled::Box& source, const Region& common) {
      Move move = move_of(field, common, source.region, taker.region, taker.placed.plane);
      move.from_start = source.placed.place;
      move.patch = taker.placed.place;
      move.taker = taker.rank;
      move.holder = source.rank;
      relay.add(move);
      filled += common.cells();
    };
    const Settled::Box* same =
        taker.placed.plane == PlacedBox::all_planes ? sources.same_as(taker.placed) : nullptr;
    if (same != nullptr) {
      fill(*same, part.region);
      continue;
    }
    source_tree.for_each_meeting(part.region, [&](const BoxPart& source) {
      fill(sources.boxes[source.box], source.region.within(part.region));
    });
    const bool may_be_first =
        static_cast<std::int64_t>(field.domain().place_of(part.region.low)) < unsaved;
    if (filled != part.region.cells() && may_be_first)
      unsaved = std::min(unsaved, first_gap(field, source_tree, part.region));
  }

  std::int64_t unwanted = no_cell;
  if (field.options().has_gaps) {
    const BoxTree taker_tree = without_overlaps(std::move(takers.parts));
    for (const BoxPart& part : source_tree.parts()) {
      if (static_cast<std::int64_t>(field.domain().place_of(part.region.low)) < unwanted)
        unwanted = std::min(unwanted, first_gap(field, taker_tree, part.region));
    }
  }
  return {first_of_all(comm, field, unsaved), first_of_all(comm, field, unwanted)};
}

}  // namespace belay::detail
