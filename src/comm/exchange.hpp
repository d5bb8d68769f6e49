#pragma once

#include "comm/comm.hpp"

// Collective, for ranks that do not know who sends to them. The cost grows with what is sent, and
// with the logarithm of the number of ranks.

namespace belay::detail {

/// `memory` owns what `outgoing` and `room_for` point to.
void exchange_bytes(const Comm& comm, const std::map<int, std::span<const std::byte>>& outgoing,
                    const std::function<std::span<std::byte>(int peer, std::uint64_t)>& room_for,
                    const std::shared_ptr<const void>& memory);

template <class T>
[[nodiscard]] ByRank<T> exchange(const Comm& comm, ByRank<T> outgoing) {
  const auto both = std::make_shared<std::pair<ByRank<T>, ByRank<T>>>();
  both->first = std::move(outgoing);
  ByRank<T>& incoming = both->second;
  std::map<int, std::span<const std::byte>> parcels;
  for (const auto& [peer, items] : both->first) parcels[peer] = std::as_bytes(std::span(items));
  const auto room_for = [&](int peer, std::uint64_t bytes) {
    incoming[peer].resize(bytes / sizeof(T));
    return std::as_writable_bytes(std::span(incoming[peer]));
  };
  exchange_bytes(comm, parcels, room_for, both);
  return std::move(incoming);
}

struct Letter {
  int peer = 0;
  std::string text{};
};

/// Returns them by sender, and those of one sender in its order.
std::vector<Letter> deliver_letters(const Comm& comm, std::vector<Letter> letters);

}  // namespace belay::detail
