#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/comm.hpp"
#include "belay/options.hpp"

// Traffic between ranks. Waiting gives up the core. Once `stop` is set, waiting for a rank that
// does not answer ends with an error, and what MPI may still touch is left to it.

namespace belay::detail {

struct Letter {
  int peer = 0;
  std::string text{};
};

/// Sends `letters`, and returns one from each of `senders`. Between two ranks they keep their
/// order.
std::vector<std::string> swap_letters(const Comm& comm, std::vector<Letter> letters,
                                      std::span<const int> senders, const std::atomic<bool>& stop);
/// Collective, for ranks that do not know who writes to them. Returns one letter per sender, with
/// all its texts in a row.
std::vector<Letter> deliver_letters(const Comm& comm, std::vector<Letter> letters);

/// Whole blocks, so that a rank's buffers stay within `buffer_bytes` if they can.
std::size_t piece_bytes_for(Redundancy scheme, std::uint64_t buffer_bytes);

struct Parcel {
  int peer = 0;
  std::size_t length = 0;  ///< Nothing is sent or received for 0.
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

/// Streams pieces through a few buffers.
class Transfer {
 public:
  /// Local. Allocates all that run() needs, so agree before that.
  explicit Transfer(TransferPlan plan);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  /// Returns this rank's failure, which the ranks must then agree on. A rank that fails keeps
  /// answering, so that no other waits in vain.
  [[nodiscard]] std::optional<Error> run(const Comm& comm, const std::atomic<bool>& stop);

 private:
  class Streams;
  std::unique_ptr<Streams> streams_;
};

}  // namespace belay::detail
