#include "node/placement.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

namespace belay::detail {
namespace {

std::vector<Placement> place_all(const std::vector<int>& node_of, Redundancy scheme) {
  std::vector<Placement> all;
  all.reserve(node_of.size());
  for (int rank = 0; rank < std::ssize(node_of); ++rank)
    all.push_back(place(node_of, scheme, rank));
  return all;
}

void expect_sound(const std::vector<int>& node_of, Redundancy scheme) {
  using Pair = std::pair<int, int>;
  std::map<Pair, std::vector<int>> lanes_sent;
  std::map<Pair, std::vector<int>> lanes_expected;
  std::map<std::vector<int>, std::map<int, int>> holders_of;
  const std::vector<Placement> all = place_all(node_of, scheme);
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    EXPECT_EQ(all[rank].feeds.size(), scheme.data * scheme.parity);
    for (const Feed& feed : all[rank].feeds) lanes_sent[{rank, feed.holder}].push_back(feed.lane);
    for (const Duty& duty : all[rank].duties) {
      EXPECT_TRUE(holders_of[duty.sources].emplace(duty.parity_index, rank).second);
      for (int lane = 0; lane < scheme.data; ++lane) {
        if (duty.sources[lane] != no_rank)
          lanes_expected[{duty.sources[lane], rank}].push_back(lane);
      }
    }
  }
  EXPECT_EQ(lanes_sent, lanes_expected);

  std::set<Pair> protected_lanes;
  for (const auto& [sources, holders] : holders_of) {
    EXPECT_EQ(holders.size(), scheme.parity);
    std::set<int> nodes;
    for (const auto& [index, rank] : holders) EXPECT_TRUE(nodes.insert(node_of[rank]).second);
    for (int lane = 0; lane < scheme.data; ++lane) {
      if (sources[lane] == no_rank) continue;
      EXPECT_TRUE(nodes.insert(node_of[sources[lane]]).second);
      EXPECT_TRUE(protected_lanes.emplace(sources[lane], lane).second);
    }
  }
  EXPECT_EQ(protected_lanes.size(), node_of.size() * scheme.data);
}

TEST(Placement, NoStripeHasTwoPiecesOnOneNode) {
  std::mt19937 random(5);
  for (int round = 0; round < 300 && !HasFailure(); ++round) {
    const int nodes = 2 + (random() % 14);
    std::vector<int> node_of;
    for (int node = 0; node < nodes; ++node)
      node_of.insert(node_of.end(), 1 + (random() % 4), node);
    std::ranges::shuffle(node_of, random);
    expect_sound(node_of, fit({1 + int(random() % 6), 1 + int(random() % 4)}, nodes));
  }
}

TEST(Placement, EvenNodesShareTheParityEvenlyWhateverTheirCount) {
  for (int nodes = 6; nodes < 20; ++nodes) {
    std::vector<int> node_of(3 * nodes);
    for (int rank = 0; rank < 3 * nodes; ++rank) node_of[rank] = rank / 3;
    for (const Placement& placement : place_all(node_of, {4, 2})) {
      EXPECT_EQ(placement.duties.size(), 2);
    }
  }
}

TEST(Placement, GroupsAreConsecutiveNodesAndTheLastTakesTheRest) {
  const std::vector<int> node_of{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13};
  for (const int rank : node_of) {
    for (const Feed& feed : place(node_of, {2, 2}, rank).feeds) {
      EXPECT_EQ(std::min(feed.holder / 4, 2), std::min(rank / 4, 2));
    }
  }
}

TEST(Placement, TooFewNodesGetTheBestSchemeThatFits) {
  EXPECT_EQ(fit({3, 1}, 4), (Redundancy{3, 1}));
  EXPECT_EQ(fit({3, 1}, 3), (Redundancy{2, 1}));
  EXPECT_EQ(fit({2, 2}, 3), (Redundancy{1, 2}));
  EXPECT_EQ(fit({2, 2}, 2), partner);
  EXPECT_EQ(fit(partner, 1), no_redundancy);
  EXPECT_FALSE(misfit_warning({3, 1}, 4));
  EXPECT_FALSE(misfit_warning(no_redundancy, 1));
  EXPECT_EQ(misfit_warning({2, 2}, 2),
            "the redundancy 2+2 needs 4 nodes, and this job has 2. The node level uses partner "
            "instead, which survives a killed job and the loss of any 1 of its nodes");
}

}  // namespace
}  // namespace belay::detail
