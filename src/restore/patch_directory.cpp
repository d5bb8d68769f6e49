#include "restore/patch_directory.hpp"

#include <algorithm>

#include "base/mix.hpp"
#include "comm/exchange.hpp"
#include "mallocplus/live_patches.hpp"

namespace belay::detail {
namespace {

// A claim is two words: a key, and its place among those that the rank holds or, with this bit,
// wants.
constexpr std::uint64_t is_wanted = std::uint64_t{1} << 63;

struct Claim {
  int rank;
  std::uint64_t place;
};

// Replies are three words: the holder's place, the rank that wants it, and its place there.
void settle_key(std::uint64_t key, std::span<const Claim> holders, std::span<const Claim> takers,
                bool may_leave_some, ByRank<std::uint64_t>& replies) {
  if (holders.empty()) {
    fail(ErrorCode::unknown_name, {.rank = takers[0].rank}, "the checkpoint has no patch {}", key);
  }
  if (takers.empty() && may_leave_some) return;
  if (holders.size() > 1) {
    fail(ErrorCode::duplicate_name, "two ranks saved a patch with the key {}", key);
  }
  if (takers.empty()) {
    fail(ErrorCode::schema_mismatch, "no rank asks for patch {} (see RestoreOptions::extra)", key);
  }
  if (takers.size() > 1) {
    fail(ErrorCode::invalid_argument, {.rank = takers[1].rank},
         "rank {} has already asked for patch {}", takers[0].rank, key);
  }
  Words& reply = replies[holders[0].rank];
  reply.insert(reply.end(), {holders[0].place, static_cast<std::uint64_t>(takers[0].rank),
                             takers[0].place - is_wanted});
}

ByRank<std::uint64_t> settle_claims(const ByRank<std::uint64_t>& incoming, bool may_leave_some) {
  std::vector<Claim> claims;
  std::vector<KeyedPlace> order;
  for (const auto& [rank, words] : incoming) {
    for (std::size_t at = 0; at < words.size(); at += 2) {
      order.push_back({words[at], claims.size()});
      claims.push_back({rank, words[at + 1]});
    }
  }
  std::vector<KeyedPlace> spare;
  sort_by_key(order, spare);

  ByRank<std::uint64_t> replies;
  std::vector<Claim> holders;
  std::vector<Claim> takers;
  for (std::size_t at = 0; at < order.size(); ++at) {
    const Claim& claim = claims[order[at].place];
    (claim.place >= is_wanted ? takers : holders).push_back(claim);
    if (at + 1 < order.size() && order[at + 1].key == order[at].key) continue;
    settle_key(order[at].key, holders, takers, may_leave_some, replies);
    holders.clear();
    takers.clear();
  }
  return replies;
}

}  // namespace

std::vector<Taker> find_takers(const Comm& comm, std::span<const std::uint64_t> held,
                               std::span<const std::uint64_t> wanted, bool may_leave_some) {
  ByRank<std::uint64_t> outgoing;
  std::vector<Taker> takers;
  comm.agree([&] {
    require_patch_count(wanted.size());
    takers.resize(held.size());

    const auto claim = [&](std::uint64_t key, std::uint64_t place) {
      Words& claims = outgoing[static_cast<int>(mix(mix(0, key), 0) % comm.size())];
      claims.insert(claims.end(), {key, place});
    };
    for (std::size_t at = 0; at < held.size(); ++at) claim(held[at], at);
    for (std::size_t at = 0; at < wanted.size(); ++at) claim(wanted[at], is_wanted + at);
  });
  const ByRank<std::uint64_t> claims = exchange(comm, std::exchange(outgoing, {}));
  comm.agree([&] { outgoing = settle_claims(claims, may_leave_some); });
  for (const auto& [rank, reply] : exchange(comm, std::move(outgoing))) {
    for (std::size_t at = 0; at < reply.size(); at += 3) {
      takers[reply[at]] = {static_cast<int>(reply[at + 1]), reply[at + 2]};
    }
  }
  return takers;
}

}  // namespace belay::detail
