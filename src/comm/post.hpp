#pragma once

#include <functional>
#include <span>

#include "comm/comm.hpp"

namespace belay::detail {

/// Where a rank hands in its parcels, one at a time.
class Post {
 public:
  /// For the next parcel. Receives others until there is one.
  [[nodiscard]] virtual std::span<std::byte> room() = 0;
  virtual void send(int peer, std::size_t bytes) = 0;
  /// Receives what has arrived. A rank that works for long without sending would hold others up.
  virtual void serve() = 0;

 protected:
  ~Post() = default;
};

struct PostLimits {
  std::size_t parcel_bytes = 0;  ///< The same on all ranks.
  std::size_t in_flight = 0;
};

using ParcelReceiver = std::function<void(int peer, std::span<const std::byte> parcel)>;

/// Collective, for ranks that do not know who sends to them. It takes one agreement and one barrier
/// however much is sent. A rank on which a callback throws keeps answering. Its error is returned,
/// and must be agreed on before the next call.
[[nodiscard]] std::optional<Error> stream_parcels(const Comm& comm, PostLimits limits,
                                                  const std::function<void(Post&)>& send_all,
                                                  const ParcelReceiver& receive);

}  // namespace belay::detail
