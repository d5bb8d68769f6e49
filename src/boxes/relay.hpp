#pragma once

#include <functional>
#include <span>

#include "comm/comm.hpp"
#include "encode/block_kernel.hpp"

namespace belay::detail {

using PatchExtents = std::array<std::uint64_t, limits::patch_dimensions>;

/// Elements of a stored array that go into one patch of one rank, as a block of the same
/// dimensions.
struct Move {
  PatchExtents extents{};
  PatchExtents from_shape{};     ///< Of the stored patch or grid that it lies in.
  std::uint64_t from_start = 0;  ///< The place of that in the stored array.
  std::uint64_t from = 0;        ///< The first element, counted from there.
  PatchExtents to_shape{};
  std::uint64_t to = 0;     ///< The first element, counted in the patch.
  std::uint64_t patch = 0;  ///< The taker's number for it.
  int taker = 0;
  int holder = 0;  ///< The rank that can read it, if not all can.
};

struct RelaySource {
  std::size_t dimensions = 1;
  std::size_t element_bytes = 1;
  bool is_shared = false;  ///< Whether any rank can read any part.
  /// Local. Reads and verifies the elements from this one on.
  std::function<void(std::uint64_t first, std::span<std::byte>)> read{};
};

/// Where the elements of one of this rank's patches go.
struct RelayTarget {
  std::byte* data = nullptr;
  const std::uint64_t* extents = nullptr;
  const std::uint64_t* strides = nullptr;  ///< In bytes. Null if they lie in a row.
};

/// Brings stored elements to the ranks that want them, in bounded memory and with a fixed number of
/// collectives. Each is read once, and where it can be, by a rank that wants it.
class Relay {
 public:
  using Targets = std::function<RelayTarget(std::uint64_t patch)>;

  /// A patch's number may have the round in which it is filled from this bit up.
  static constexpr unsigned round_shift = 32;

  Relay(Comm comm, RelaySource source) : comm_(std::move(comm)), source_(std::move(source)) {}

  /// Local. Any rank may add any move, but only one.
  void add(const Move& move);

  // Collective, in this order.

  /// Gives each move to the rank that will read it.
  void assign_readers();
  /// Reads what is to be moved, and moves nothing.
  void verify();
  /// Once for each round. `streaming` writes past the cache.
  void run(const Targets& targets, bool streaming, std::uint64_t round = 0);

 private:
  /// A part of a move that spans little enough to be read at once.
  struct Piece {
    std::uint64_t from;
    std::uint64_t to;
    std::uint64_t patch;
    std::int32_t taker;
    std::uint32_t span;  ///< From its first element to its last.
    std::array<std::uint32_t, limits::patch_dimensions> extents;
    std::array<std::uint32_t, limits::patch_dimensions> strides;  ///< In the stored array.
  };
  using Pieces = std::span<const Piece>;
  class Round;

  [[nodiscard]] std::uint64_t most_elements() const;
  [[nodiscard]] std::uint64_t elements_of(const Piece& piece) const;
  void add_piece(const Piece& piece, std::uint64_t slab, int holder);
  void receive_pieces();
  /// Removes the first pieces, which are read together, and returns them.
  [[nodiscard]] Pieces take_chunk(Pieces& pieces) const;
  /// The same for the chunks that one rank reads in a row.
  [[nodiscard]] Pieces take_turn(Pieces& pieces) const;
  std::span<const std::byte> read_chunk(Pieces chunk);

  Comm comm_;
  RelaySource source_;
  ByRank<Piece> outgoing_;
  std::vector<Piece> pieces_;  // By round, and then by place.
  std::vector<std::byte> chunk_;
};

}  // namespace belay::detail
