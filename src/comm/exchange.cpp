#include "comm/exchange.hpp"

#include <algorithm>

#include "base/scalar_dispatch.hpp"
#include "comm/message.hpp"
#include "comm/post.hpp"

namespace belay::detail {
namespace {

constexpr int parcel_tag = 101;

}  // namespace

void exchange_bytes(const Comm& comm, const std::map<int, std::span<const std::byte>>& outgoing,
                    const std::function<std::span<std::byte>(int, std::uint64_t)>& room_for,
                    const std::shared_ptr<const void>& memory) {
  constexpr std::size_t most_at_once = std::size_t{1} << 30;
  std::size_t messages = 0;
  std::map<int, std::span<std::byte>> rooms;
  const auto announce = [&](Post& post) {
    for (const auto& [peer, bytes] : outgoing) {
      store_scalar<std::uint64_t>(post.room().data(), bytes.size());
      post.send(peer, sizeof(std::uint64_t));
      messages += 1 + (bytes.size() / most_at_once);
    }
  };
  const auto no_room = stream_parcels(comm, {sizeof(std::uint64_t), outgoing.size()}, announce,
                                      [&](int peer, std::span<const std::byte> parcel) {
                                        const auto length =
                                            load_scalar<std::uint64_t>(parcel.data());
                                        messages += 1 + (length / most_at_once);
                                        rooms[peer] = room_for(peer, length);
                                      });
  std::vector<Request> requests;
  comm.agree_on(no_room ? no_room : attempt([&] { requests.reserve(messages); }));

  const auto post = [&](const char* call, auto start, const auto& parcels) {
    for (const auto& [peer, bytes] : parcels) {
      for (std::size_t at = 0; at < bytes.size(); at += most_at_once) {
        const auto count = static_cast<int>(std::min(most_at_once, bytes.size() - at));
        check_mpi(start(&bytes[at], count, MPI_BYTE, peer, parcel_tag, comm.handle(),
                        requests.emplace_back(memory).handle()),
                  call);
      }
    }
  };
  post("MPI_Irecv", MPI_Irecv, rooms);
  post("MPI_Isend", MPI_Isend, outgoing);
  for (Request& request : requests) request.wait(comm.stop());
}

std::vector<Letter> deliver_letters(const Comm& comm, std::vector<Letter> letters) {
  ByRank<char> outgoing;
  for (const Letter& letter : std::exchange(letters, {})) {
    const std::string bytes = MessageWriter().put_text(letter.text).bytes();
    outgoing[letter.peer].insert(outgoing[letter.peer].end(), bytes.begin(), bytes.end());
  }
  for (const auto& [peer, bytes] : exchange(comm, std::move(outgoing))) {
    for (MessageReader in({bytes.begin(), bytes.end()}); !in.done();) {
      letters.push_back({peer, in.get_text()});
    }
  }
  return letters;
}

}  // namespace belay::detail
