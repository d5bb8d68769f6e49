#include "mesh/partition.hpp"

#include <algorithm>
#include <numeric>

#include "mesh/scratch.hpp"

namespace clamr {
namespace {

constexpr Key past_the_end = UINT64_MAX;
constexpr double allowed_imbalance = 1.05;
constexpr double negligible_cells = 16;
constexpr std::size_t samples_per_rank = 32;

std::vector<int> offsets_of(const std::vector<int>& counts) {
  std::vector<int> offsets(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
  return offsets;
}

// Sends each of the sorted cells to the last rank whose first key is not above its own.
void migrate(const Team& team, State& state, const std::vector<Key>& first_keys) {
  const ConstCells cells = state.cells();
  std::vector<int> sent(team.size());
  int rank = 0;
  for (Index row = 0, count = state.size(); row < count; ++row) {
    const Key key = state.grid.key(cells[row]);
    while (rank + 1 < team.size() && first_keys[rank + 1] <= key) ++rank;
    ++sent[rank];
  }
  std::vector<int> received = team.transpose(sent);
  const std::vector<int> sent_at = offsets_of(sent);
  const std::vector<int> received_at = offsets_of(received);
  const int me = team.rank();
  const StayingRows staying{static_cast<std::size_t>(sent_at[me]),
                            static_cast<std::size_t>(received_at[me]),
                            static_cast<std::size_t>(sent[me])};
  const auto count = std::accumulate(received.begin(), received.end(), std::uint64_t{0});
  Cells new_cells;
  Fields new_water;
  ConstFields water;
  team.agree([&] {
    water = state.host_water(staying);
    new_cells = state.next_cells(count);
    new_water = state.next_host_water(count);
  });

  const auto move = [&](const void* from, void* to, MPI_Datatype type) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (to == nullptr) to = &request;  // MPI refuses two equal buffers, even null ones.
    MPI_Ialltoallv(from, sent.data(), sent_at.data(), type, to, received.data(), received_at.data(),
                   type, team.comm(), &request);
    wait_for(request);
  };
  move(cells.level, new_cells.level, MPI_INT32_T);
  move(cells.i, new_cells.i, MPI_INT32_T);
  move(cells.j, new_cells.j, MPI_INT32_T);
  if (state.device() != nullptr) sent[me] = received[me] = 0;
  move(water.h, new_water.h, MPI_DOUBLE);
  move(water.u, new_water.u, MPI_DOUBLE);
  move(water.v, new_water.v, MPI_DOUBLE);
  state.swap_in_cells();
  state.swap_in_host_water(staying);
}

void sort_locally(State& state) {
  const ConstCells cells = state.cells();
  Scratch<Key> keys(state.registry(), "sort/keys");
  Scratch<std::uint64_t> order(state.registry(), "sort/order");
  for (Index row = 0, count = state.size(); row < count; ++row) {
    keys.push_back(state.grid.key(cells[row]));
    order.push_back(row);
  }
  std::sort(order.begin(), order.end(), [&](auto a, auto b) { return keys[a] < keys[b]; });
  state.registry().reorder_all({.layout = cell_layout}, order);
}

}  // namespace

std::uint64_t total_cells(std::span<const Share> shares) {
  std::uint64_t total = 0;
  for (const Share& share : shares) total += share.cells;
  return total;
}

Share Share::of(const State& state) {
  if (state.size() == 0) return {};
  const Cell first = state.cells()[0];
  return {static_cast<std::uint64_t>(state.size()), state.grid.key(first), first.is_later_child()};
}

Cuts::Cuts(std::span<const Share> shares) : first_keys_(shares.size()) {
  Key following = past_the_end;
  for (std::size_t rank = shares.size(); rank-- > 0;) {
    if (shares[rank].cells > 0) following = shares[rank].first;
    first_keys_[rank] = following;
  }
}

int Cuts::owner(Key key) const {
  return static_cast<int>(std::ranges::upper_bound(first_keys_, key) - first_keys_.begin()) - 1;
}

bool needs_rebalancing(std::span<const Share> shares) {
  const double mean = static_cast<double>(total_cells(shares)) / static_cast<double>(shares.size());
  return std::ranges::any_of(shares, [&](const Share& share) {
    return share.splits_family ||
           static_cast<double>(share.cells) > allowed_imbalance * mean + negligible_cells;
  });
}

void rebalance(const Team& team, State& state, std::span<const Share> shares) {
  const std::uint64_t total = total_cells(shares);
  const std::uint64_t before_mine = total_cells(shares.first(team.rank()));
  std::vector<Key> first_keys(team.size());
  for (int rank = 0; rank < team.size(); ++rank) {
    const std::uint64_t even_cut = team.share_begin(total, rank);
    if (even_cut < before_mine || even_cut - before_mine >= shares[team.rank()].cells) continue;
    const Cell cell = state.cells()[static_cast<Index>(even_cut - before_mine)];
    first_keys[rank] = state.grid.key(cell.level > 0 ? cell.parent() : cell);
  }
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, first_keys.data(), team.size(), MPI_UINT64_T, MPI_MAX, team.comm(),
                 &request);
  wait_for(request);
  migrate(team, state, first_keys);
}

void sort_along_curve(const Team& team, State& state) {
  team.agree([&] { sort_locally(state); });
  if (team.size() == 1) return;

  std::array<Key, samples_per_rank> mine{};
  mine.fill(past_the_end);
  const std::size_t count = state.size();
  for (std::size_t at = 0; count > 0 && at < mine.size(); ++at) {
    mine[at] = state.grid.key(state.cells()[static_cast<Index>(at * count / mine.size())]);
  }
  std::vector<Key> samples;
  for (const auto& theirs : team.gather(mine)) {
    if (theirs[0] != past_the_end) samples.insert(samples.end(), theirs.begin(), theirs.end());
  }
  if (samples.empty()) return;
  std::ranges::sort(samples);
  std::vector<Key> first_keys(team.size());
  for (int rank = 0; rank < team.size(); ++rank) {
    first_keys[rank] = samples[team.share_begin(samples.size(), rank)];
  }
  migrate(team, state, first_keys);
  team.agree([&] { sort_locally(state); });
}

}  // namespace clamr
