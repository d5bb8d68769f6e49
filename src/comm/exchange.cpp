#include "comm/exchange.hpp"

#include <algorithm>

#include "comm/message.hpp"

namespace belay::detail {
namespace {

constexpr int announcement_tag = 100;
constexpr int parcel_tag = 101;

using Lengths = std::map<int, std::uint64_t>;

// A synchronous send ends only once it has been received. So when all ranks' sends have ended,
// which the barrier tells, nothing is left to receive.
template <class Hear>
void announce(const Comm& comm, const std::shared_ptr<const Lengths>& lengths, Hear hear) {
  std::vector<Request> sends;
  sends.reserve(lengths->size());
  comm.agree_on();
  for (const auto& [peer, length] : *lengths) {
    check_mpi(MPI_Issend(&length, 1, MPI_UINT64_T, peer, announcement_tag, comm.handle(),
                         sends.emplace_back(lengths).handle()),
              "MPI_Issend");
  }
  Request barrier(lengths);
  for (Waiter waiter(comm.stop());;) {
    int found = 0;
    MPI_Status status;
    check_mpi(MPI_Iprobe(MPI_ANY_SOURCE, announcement_tag, comm.handle(), &found, &status),
              "MPI_Iprobe");
    if (found != 0) {
      std::uint64_t length = 0;
      check_mpi(MPI_Recv(&length, 1, MPI_UINT64_T, status.MPI_SOURCE, announcement_tag,
                         comm.handle(), MPI_STATUS_IGNORE),
                "MPI_Recv");
      hear(status.MPI_SOURCE, length);
      waiter.note_progress();
    } else if (sends.empty() && !barrier.is_pending()) {
      check_mpi(MPI_Ibarrier(comm.handle(), barrier.handle()), "MPI_Ibarrier");
    } else if (!(sends.empty() ? barrier : sends.back()).test()) {
      waiter.pause();
    } else if (sends.empty()) {
      return;
    } else {
      sends.pop_back();
    }
  }
}

}  // namespace

void exchange_bytes(const Comm& comm, const std::map<int, std::span<const std::byte>>& outgoing,
                    const std::function<std::span<std::byte>(int, std::uint64_t)>& room_for,
                    const std::shared_ptr<const void>& memory) {
  constexpr std::size_t most_at_once = std::size_t{1} << 30;
  std::size_t messages = 0;
  const auto lengths = std::make_shared<Lengths>();
  for (const auto& [peer, bytes] : outgoing) {
    (*lengths)[peer] = bytes.size();
    messages += 1 + (bytes.size() / most_at_once);
  }
  std::map<int, std::span<std::byte>> rooms;
  std::optional<Error> no_room;
  announce(comm, lengths, [&](int peer, std::uint64_t length) {
    messages += 1 + (length / most_at_once);
    if (!no_room) no_room = attempt([&] { rooms[peer] = room_for(peer, length); });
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
