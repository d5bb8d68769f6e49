#include "mesh/halo.hpp"

#include <algorithm>
#include <belay/error.hpp>
#include <climits>

namespace clamr {
namespace {
constexpr int halo_tag = 1;
}

Halo::Halo(const Team& team, belay::Registry& registry)
    : team_(team),
      contacts_(registry, "halo/contacts"),
      outbox_(registry, "halo/outbox"),
      inbox_(registry, "halo/inbox") {}

Index Halo::plan() {
  const std::size_t most_ghosts = contacts_.size();
  if (most_ghosts > INT_MAX / max_record_bytes) {
    throw belay::Error(belay::ErrorCode::limit_exceeded, "too many ghost cells on one rank");
  }
  std::sort(contacts_.begin(), contacts_.end());
  peers_.clear();
  std::size_t distinct = 0;
  for (std::size_t at = 0; at < most_ghosts; ++at) {
    const Contact contact = contacts_[at];
    if (peers_.empty() || peers_.back().rank != contact.rank) {
      peers_.push_back({.rank = contact.rank, .first_out = distinct, .first_in = at});
    }
    ++peers_.back().room;
    if (distinct == 0 || contacts_[distinct - 1] != contact) {
      contacts_[distinct++] = contact;
      ++peers_.back().sent;
    }
  }
  contacts_.resize(distinct);
  outbox_.make_room(distinct * max_record_bytes);
  inbox_.make_room(most_ghosts * max_record_bytes);
  requests_.resize(2 * peers_.size());
  return static_cast<Index>(most_ghosts);
}

bool Halo::plans_match() const {
  std::vector<int> sent(team_.size());
  std::vector<int> room(team_.size());
  for (const Peer& peer : peers_) {
    sent[peer.rank] = peer.sent;
    room[peer.rank] = peer.room;
  }
  return std::ranges::equal(team_.transpose(sent), room, [](int coming, int expected) {
    return coming <= expected && (coming == 0) == (expected == 0);
  });
}

void Halo::transfer(int record_bytes) {
  MPI_Request* request = requests_.data();
  for (const Peer& peer : peers_) {
    MPI_Irecv(&inbox_[peer.first_in * record_bytes], peer.room * record_bytes, MPI_BYTE, peer.rank,
              halo_tag, team_.comm(), request++);
  }
  for (const Peer& peer : peers_) {
    MPI_Isend(&outbox_[peer.first_out * record_bytes], peer.sent * record_bytes, MPI_BYTE,
              peer.rank, halo_tag, team_.comm(), request++);
  }
  for (std::size_t at = 0; at < peers_.size(); ++at) {
    const MPI_Status status = wait_for(requests_[at]);
    MPI_Get_count(&status, MPI_BYTE, &peers_[at].received);
    peers_[at].received /= record_bytes;
  }
  for (std::size_t at = peers_.size(); at < requests_.size(); ++at) wait_for(requests_[at]);
}

}  // namespace clamr
