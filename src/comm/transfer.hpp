#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "comm/comm.hpp"

namespace belay::detail {

struct Parcel {
  int peer = 0;
  std::size_t length = 0;  ///< Below 2 GiB. Nothing is sent or received for 0.
  std::size_t source = 0;  ///< This and the offset are the caller's own.
  std::uint64_t offset = 0;
};

struct TransferPlan {
  /// Those for one peer are in the order in which its steps list them.
  std::vector<Parcel> sends{};
  /// Returns the piece's bytes, in `room` or where they lie.
  std::function<std::span<const std::byte>(const Parcel&, std::span<std::byte> room)> fetch{};
  /// Owns whatever `fetch` returns outside its room.
  std::shared_ptr<void> owner{};

  /// Each step waits for several pieces, which it gets padded with zeros to the longest.
  std::vector<std::vector<Parcel>> steps{};
  std::function<void(std::size_t step, std::span<std::byte* const> pieces)> consume{};
};

/// Collective. Streams pieces through a few buffers. A rank that fails keeps answering, so that no
/// other waits in vain, and then all throw its error.
void transfer(const Comm& comm, TransferPlan plan);

/// Pieces in flight to one peer, and steps being received.
inline constexpr std::size_t transfer_window = 2;

}  // namespace belay::detail
