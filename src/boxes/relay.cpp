#include "boxes/relay.hpp"

#include <algorithm>
#include <cstring>

#include "base/key_sort.hpp"
#include "base/scalar_dispatch.hpp"
#include "base/strides.hpp"
#include "comm/exchange.hpp"
#include "comm/post.hpp"
#include "encode/block_pass.hpp"

namespace belay::detail {
namespace {

// It stays in the second cache from being read until it has been passed on.
constexpr std::uint64_t chunk_bytes = 2 * block_bytes;
// One rank reads this much in a row, so that few blocks are read by two. It may be less if that
// saves sending it.
constexpr std::uint64_t turn_bytes = std::uint64_t{4} << 20;
constexpr std::uint64_t least_turn_bytes = 8 * block_bytes;
constexpr std::uint64_t turns_per_planner = 16;
constexpr std::size_t parcels_in_flight = 8;

PatchExtents strides_in(const PatchExtents& shape, std::size_t dimensions) {
  PatchExtents strides{};
  for (std::uint64_t stride = 1; dimensions-- > 0; stride *= shape[dimensions])
    strides[dimensions] = stride;
  return strides;
}

}  // namespace

std::uint64_t Relay::most_elements() const { return chunk_bytes / source_.element_bytes; }

std::uint64_t Relay::elements_of(const Piece& piece) const {
  std::uint64_t elements = 1;
  for (std::size_t axis = 0; axis < source_.dimensions; ++axis) elements *= piece.extents[axis];
  return elements;
}

// All moves out of one stored patch are cut at the same *slabs*, so that those that need the same
// stretch of the array end up together.
void Relay::add(const Move& move) {
  const std::size_t dimensions = source_.dimensions;
  const PatchExtents from_strides = strides_in(move.from_shape, dimensions);
  const PatchExtents to_strides = strides_in(move.to_shape, dimensions);
  const std::uint64_t most = most_elements();
  std::size_t cut = 0;
  while (from_strides[cut] > most) ++cut;

  Piece piece{0, 0, move.patch, move.taker, 1, {1, 1, 1, 1, 1, 1}, {}};
  for (std::size_t axis = cut; axis < dimensions; ++axis) {
    piece.extents[axis] = static_cast<std::uint32_t>(move.extents[axis]);
    piece.strides[axis] = static_cast<std::uint32_t>(from_strides[axis]);
  }
  const bool is_small = cut == 0 && move.from_shape[0] * from_strides[0] <= most;
  const std::uint64_t depth = is_small ? move.from_shape[0] : most / from_strides[cut];
  PatchExtents done{};
  for (std::size_t axis = 1; axis > 0;) {
    std::uint64_t from = move.from;
    piece.to = move.to;
    for (axis = 0; axis <= cut; ++axis) {
      from += done[axis] * from_strides[axis];
      piece.to += done[axis] * to_strides[axis];
    }
    const std::uint64_t layer = from / from_strides[cut];
    const std::uint64_t into_slab = is_small ? layer : layer % move.from_shape[cut] % depth;
    piece.from = move.from_start + from;
    piece.extents[cut] =
        static_cast<std::uint32_t>(std::min(depth - into_slab, move.extents[cut] - done[cut]));
    add_piece(piece, move.from_start + ((layer - into_slab) * from_strides[cut]), move.holder);

    done[cut] += piece.extents[cut];
    for (axis = cut + 1; axis > 0 && done[axis - 1] == move.extents[axis - 1]; --axis) {
      done[axis - 1] = 0;
      if (axis > 1) ++done[axis - 2];
    }
  }
}

void Relay::add_piece(const Piece& piece, std::uint64_t slab, int holder) {
  const std::uint64_t planned = slab * source_.element_bytes / (turn_bytes * turns_per_planner);
  Piece& added =
      outgoing_[source_.is_shared ? static_cast<int>(planned % comm_.size()) : holder].emplace_back(
          piece);
  for (std::size_t axis = 0; axis < source_.dimensions; ++axis)
    added.span += (piece.extents[axis] - 1) * piece.strides[axis];
}

void Relay::receive_pieces() {
  const ByRank<Piece> incoming = detail::exchange(comm_, std::exchange(outgoing_, {}));
  std::vector<KeyedPlace> order;
  std::vector<const Piece*> arrived;
  for (const auto& [peer, pieces] : incoming) {
    for (const Piece& piece : pieces) {
      order.push_back({piece.from, arrived.size()});
      arrived.push_back(&piece);
    }
  }
  std::vector<KeyedPlace> spare;
  sort_by_key(order, spare);
  for (KeyedPlace& item : order) item.key = arrived[item.place]->patch >> round_shift;
  sort_by_key(order, spare);
  pieces_.clear();
  pieces_.reserve(order.size());
  for (const KeyedPlace& item : order) pieces_.push_back(*arrived[item.place]);
}

// Of those who want a part of a turn, it goes to the one that has so far read least of its due.
void Relay::assign_readers() {
  receive_pieces();
  if (!source_.is_shared || comm_.size() == 1) return;
  std::map<int, std::int64_t> due;
  for (Pieces left = pieces_; !left.empty();) {
    const Pieces turn = take_turn(left);
    std::int64_t elements = 0;
    for (const Piece& piece : turn) {
      due[piece.taker] += static_cast<std::int64_t>(elements_of(piece));
      elements += static_cast<std::int64_t>(elements_of(piece));
    }
    const int reader =
        std::ranges::max(turn, {}, [&](const Piece& piece) { return due[piece.taker]; }).taker;
    due[reader] -= elements;
    outgoing_[reader].insert(outgoing_[reader].end(), turn.begin(), turn.end());
  }
  pieces_ = std::vector<Piece>();
  receive_pieces();
}

Relay::Pieces Relay::take_turn(Pieces& pieces) const {
  const Pieces all = pieces;
  const auto is_for_another = [&](const Piece& piece) { return piece.taker != all.front().taker; };
  for (bool is_mixed = false; !pieces.empty();) {
    const bool may_end = !is_mixed && is_for_another(pieces.front());
    if ((pieces.front().from - all.front().from) * source_.element_bytes >=
        (may_end ? least_turn_bytes : turn_bytes))
      break;
    is_mixed = std::ranges::any_of(take_chunk(pieces), is_for_another) || is_mixed;
  }
  return all.first(all.size() - pieces.size());
}

Relay::Pieces Relay::take_chunk(Pieces& pieces) const {
  const std::uint64_t first = pieces.front().from;
  const std::uint64_t most = most_elements();
  std::uint64_t end = first;
  std::size_t count = 0;
  for (; count < pieces.size(); ++count) {
    const Piece& piece = pieces[count];
    const bool is_near = end - first < most && piece.from <= end + (most / 2);
    if (piece.from >= end && !is_near) break;
    end = std::max(end, piece.from + piece.span);
  }
  return std::exchange(pieces, pieces.subspan(count)).first(count);
}

std::span<const std::byte> Relay::read_chunk(Pieces chunk) {
  std::uint64_t end = 0;
  for (const Piece& piece : chunk) end = std::max(end, piece.from + piece.span);
  const std::size_t bytes = (end - chunk.front().from) * source_.element_bytes;
  if (chunk_.size() < bytes) chunk_.resize(bytes);
  source_.read(chunk.front().from, std::span(chunk_).first(bytes));
  return std::span(chunk_).first(bytes);
}

void Relay::verify() {
  comm_.agree([&] {
    for (Pieces left = pieces_; !left.empty();) read_chunk(take_chunk(left));
  });
}

/// A parcel holds pieces, each followed by its elements in a row.
class Relay::Round {
 public:
  static constexpr std::size_t parcel_bytes = chunk_bytes + sizeof(Piece);

  Round(Relay& relay, const Targets& targets, bool streaming)
      : relay_(relay),
        source_(relay.source_),
        targets_(targets),
        streaming_(streaming),
        own_(chunk_bytes) {}

  void pass_on(Pieces chunk, Post& post) {
    post.serve();
    const std::byte* const elements = relay_.read_chunk(chunk).data();
    const auto address_of = [&](const Piece& piece) {
      return elements + ((piece.from - chunk.front().from) * source_.element_bytes);
    };
    others_.clear();
    for (const Piece& piece : chunk) {
      if (piece.taker != relay_.comm_.rank()) {
        others_.push_back(&piece);
      } else if (relay_.elements_of(piece) == piece.span) {
        put(piece, address_of(piece));
      } else {
        pack(piece, address_of(piece), own_.data());
        put(piece, own_.data());
      }
    }
    std::ranges::sort(others_, {}, &Piece::taker);
    for (auto next = others_.begin(); next != others_.end();) {
      const int taker = (*next)->taker;
      std::byte* const room = post.room().data();
      std::size_t used = 0;
      for (; next != others_.end() && (*next)->taker == taker &&
             used + sizeof(Piece) + bytes_of(**next) <= parcel_bytes;
           ++next) {
        store_scalar(room + used, **next);
        pack(**next, address_of(**next), room + used + sizeof(Piece));
        used += sizeof(Piece) + bytes_of(**next);
      }
      post.send(taker, used);
    }
  }

  void unpack(std::span<const std::byte> parcel) const {
    while (!parcel.empty()) {
      const auto piece = load_scalar<Piece>(parcel.data());
      put(piece, parcel.data() + sizeof piece);
      parcel = parcel.subspan(sizeof piece + bytes_of(piece));
    }
  }

 private:
  [[nodiscard]] std::size_t bytes_of(const Piece& piece) const {
    return relay_.elements_of(piece) * source_.element_bytes;
  }

  void pack(const Piece& piece, const std::byte* first, std::byte* row) const {
    PatchExtents extents{};
    PatchExtents strides{};
    for (std::size_t axis = 0; axis < source_.dimensions; ++axis) {
      extents[axis] = piece.extents[axis];
      strides[axis] = piece.strides[axis] * source_.element_bytes;
    }
    gather({const_cast<std::byte*>(first), extents.data(), strides.data(), source_.dimensions,
            source_.element_bytes},
           {row, bytes_of(piece)});
  }

  void put(const Piece& piece, const std::byte* row) const {
    const RelayTarget target = targets_(piece.patch);
    PatchExtents extents{};
    PatchExtents strides{};
    std::uint64_t in_a_row = source_.element_bytes;
    for (std::size_t axis = source_.dimensions; axis-- > 0; in_a_row *= target.extents[axis]) {
      extents[axis] = piece.extents[axis];
      strides[axis] = target.strides != nullptr ? target.strides[axis] : in_a_row;
    }
    const std::uint64_t offset =
        target.strides != nullptr
            ? strided_offset(piece.to, target.extents, target.strides, source_.dimensions)
            : piece.to * source_.element_bytes;
    fastest_kernel().scatter(row, bytes_of(piece),
                             {target.data + offset, extents.data(), strides.data(),
                              source_.dimensions, source_.element_bytes},
                             streaming_);
  }

  Relay& relay_;
  const RelaySource& source_;
  const Targets& targets_;
  bool streaming_;
  std::vector<std::byte> own_;
  std::vector<const Piece*> others_;
};

void Relay::run(const Targets& targets, bool streaming, std::uint64_t round) {
  Round work(*this, targets, streaming);
  const auto send_all = [&](Post& post) {
    const auto round_of = [](const Piece& piece) { return piece.patch >> round_shift; };
    for (Pieces left = std::ranges::equal_range(pieces_, round, {}, round_of); !left.empty();)
      work.pass_on(take_chunk(left), post);
  };
  const auto error =
      stream_parcels(comm_, {Round::parcel_bytes, parcels_in_flight}, send_all,
                     [&](int /*peer*/, std::span<const std::byte> parcel) { work.unpack(parcel); });
  finish_streaming();
  comm_.agree_on(error);
}

}  // namespace belay::detail
