#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "mesh/grid.hpp"
#include "mesh/scratch.hpp"
#include "mesh/team.hpp"

namespace clamr {

/// Sends records about border cells to the ranks that they touch, in one round of messages.
///
/// Touching is mutual, so a rank knows its peers, and a bound on what each sends, from its own
/// cells. Only plan() allocates, so no exchange can fail on one rank and leave the others waiting.
class Halo {
 public:
  static constexpr std::size_t max_record_bytes = 72;

  /// Half a side of one of this rank's cells, and the rank across it.
  struct Contact {
    int rank = 0;
    Index row = 0;
    auto operator<=>(const Contact&) const = default;
  };

  Halo(const Team& team, belay::Registry& registry);

  void forget_contacts() { contacts_.clear(); }
  void add_contact(Contact contact) { contacts_.push_back(contact); }
  /// Local. Returns the most ghosts that can arrive.
  Index plan();
  /// Collective: whether what the others will send fits this rank's plan. It does on any mesh that
  /// is 2:1 balanced.
  [[nodiscard]] bool plans_match() const;
  /// The cells to send, once planned.
  [[nodiscard]] std::span<const Contact> contacts() const { return contacts_; }

  /// With all peers. Calls pack(row) for each contact in turn, then unpack(ghost, record) for each
  /// record received. Ghosts count from 0, and keep their numbers until some rank plans again.
  template <class Pack, class Unpack>
  void exchange(const Pack& pack, const Unpack& unpack) {
    using Record = decltype(pack(Index{}));
    static_assert(sizeof(Record) <= max_record_bytes && std::is_trivially_copyable_v<Record>);
    for (std::size_t at = 0; at < contacts_.size(); ++at) {
      const Record record = pack(contacts_[at].row);
      std::memcpy(&outbox_[at * sizeof(Record)], &record, sizeof(Record));
    }
    transfer(sizeof(Record));
    Index ghost = 0;
    for (const Peer& peer : peers_) {
      for (std::size_t at = peer.first_in; at < peer.first_in + peer.received; ++at) {
        Record record{};
        std::memcpy(&record, &inbox_[at * sizeof(Record)], sizeof(Record));
        unpack(ghost++, record);
      }
    }
  }

 private:
  struct Peer {
    int rank = 0;
    std::size_t first_out = 0;
    std::size_t first_in = 0;
    int sent = 0;
    int room = 0;
    int received = 0;
  };
  void transfer(int record_bytes);

  const Team& team_;
  Scratch<Contact> contacts_;
  Scratch<std::byte> outbox_;
  Scratch<std::byte> inbox_;
  std::vector<Peer> peers_;
  std::vector<MPI_Request> requests_;
};

}  // namespace clamr
