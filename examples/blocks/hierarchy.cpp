#include "hierarchy.hpp"

#include <algorithm>
#include <bit>

namespace blocks {
namespace {

constexpr double background = 1;
// The flow goes right and up, by this part of a cell in a step of the cell's level.
constexpr double courant_right = 0.5;
constexpr double courant_up = 0.25;

Key neighbour(Key key, int up, int right) {
  const auto wrap = [](Key index, int shift) {
    return (index + blocks_per_side + shift) % blocks_per_side;
  };
  return (wrap(key / blocks_per_side, up) * blocks_per_side) + wrap(key % blocks_per_side, right);
}

// A table of edges has the last column and then the last row of each block.
double edge_value(const std::vector<double>& edges, Key key, bool is_row, int cell, int side) {
  const auto its_side = static_cast<int>(edges.size() / block_count / 2);
  return edges[(((2 * key) + (is_row ? 1 : 0)) * its_side) + (cell * its_side / side)];
}

template <class EdgesOf>
void fill_ghosts(Key key, Block& block, EdgesOf&& edges_of) {
  const Key left = neighbour(key, 0, -1);
  const Key below = neighbour(key, -1, 0);
  for (int cell = 0; cell < block.side; ++cell) {
    block.at(cell, -1) = edge_value(edges_of(left), left, false, cell, block.side);
    block.at(-1, cell) = edge_value(edges_of(below), below, true, cell, block.side);
  }
}

template <class Visit>
void for_each_cell(const Block& block, Visit&& visit) {
  for (int row = 0; row < block.side; ++row) {
    for (int column = 0; column < block.side; ++column) visit(row, column);
  }
}

}  // namespace

Hierarchy::Hierarchy(MPI_Comm comm) : comm_(comm) {
  MPI_Comm_rank(comm, &rank_);
  MPI_Comm_size(comm, &ranks_);
}

void Hierarchy::initialise() {
  for (const Key key : my_keys(0)) {
    Block& block = levels[0].try_emplace(key, cells_per_side[0]).first->second;
    const auto position = [&](Key block_index, int cell) {
      return (static_cast<double>(block_index) + ((cell + 0.5) / block.side)) / blocks_per_side;
    };
    for_each_cell(block, [&](int row, int column) {
      const double x = position(key % blocks_per_side, column) - 0.3;
      const double y = position(key / blocks_per_side, row) - 0.3;
      block.at(row, column) = background + std::max(0.0, 1 - (100 * ((x * x) + (y * y))));
    });
    block.version = ++changes_;
  }
  regrid();
}

bool Hierarchy::is_refined(Key key) const { return std::ranges::binary_search(refined, key); }

// A fine block has four times the cells, and takes two steps.
std::vector<int> Hierarchy::owners() const {
  constexpr Key fine_work = 8;
  std::vector<int> owner;
  Key work = 0;
  for (Key key = 0; key < block_count; ++key) {
    owner.push_back(static_cast<int>(work * ranks_ / (block_count + (fine_work * refined.size()))));
    work += 1 + (is_refined(key) ? fine_work : 0);
  }
  return owner;
}

std::vector<Key> Hierarchy::my_keys(int level) const {
  const std::vector<int> owner = owners();
  std::vector<Key> keys;
  for (Key key = 0; key < block_count; ++key) {
    if (owner[key] == rank_ && (level == 0 || is_refined(key))) keys.push_back(key);
  }
  return keys;
}

// Short to write. A large code would send each edge only to the rank that needs it.
std::vector<double> Hierarchy::share_edges(int level) {
  const int side = cells_per_side[level];
  std::vector<double> edges(2 * block_count * side);
  for (auto& [key, block] : levels[level]) {
    for (int cell = 0; cell < side; ++cell) {
      edges[(2 * key * side) + cell] = block.at(cell, side - 1);
      edges[(((2 * key) + 1) * side) + cell] = block.at(side - 1, cell);
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, edges.data(), static_cast<int>(edges.size()), MPI_DOUBLE, MPI_SUM,
                comm_);
  return edges;
}

// Against the flow, so that each cell still finds its neighbours' old values.
void Hierarchy::advect(Block& block) {
  bool has_changed = false;
  for (int row = block.side - 1; row >= 0; --row) {
    for (int column = block.side - 1; column >= 0; --column) {
      const double old = block.at(row, column);
      block.at(row, column) -= (courant_right * (old - block.at(row, column - 1))) +
                               (courant_up * (old - block.at(row - 1, column)));
      has_changed = has_changed || block.at(row, column) != old;
    }
  }
  if (has_changed) block.version = ++changes_;
}

void Hierarchy::advance_coarse() {
  coarse_edges_ = share_edges(0);
  for (auto& [key, block] : levels[0]) {
    fill_ghosts(key, block, [&](Key) -> const auto& { return coarse_edges_; });
    advect(block);
  }
}

void Hierarchy::advance_fine() {
  const std::vector<double> fine_edges = share_edges(1);
  for (auto& [key, block] : levels[1]) {
    fill_ghosts(key, block, [&](Key other) -> const auto& {
      return is_refined(other) ? fine_edges : coarse_edges_;
    });
    advect(block);
  }
}

void Hierarchy::average_down() {
  for (auto& keyed : levels[1]) {
    Block& fine = keyed.second;
    Block& coarse = levels[0].at(keyed.first);
    for_each_cell(coarse, [&](int row, int column) {
      const auto pair_in = [&](int fine_row) {
        return fine.at(fine_row, 2 * column) + fine.at(fine_row, (2 * column) + 1);
      };
      coarse.at(row, column) = (pair_in(2 * row) + pair_in((2 * row) + 1)) / 4;
    });
    coarse.version = ++changes_;
  }
}

void Hierarchy::regrid() {
  std::vector<int> flags(block_count);
  for (auto& [key, block] : levels[0]) {
    bool has_bump = false;
    for_each_cell(block, [&, &cells = block](int row, int column) {
      has_bump = has_bump || cells.at(row, column) > background + 0.05;
    });
    for (const int ahead : {0, 1, 2, 3})
      flags[neighbour(key, ahead / 2, ahead % 2)] |= has_bump ? 1 : 0;
  }
  MPI_Allreduce(MPI_IN_PLACE, flags.data(), block_count, MPI_INT, MPI_MAX, comm_);

  const std::vector<int> former_owners = owners();
  refined.clear();
  for (Key key = 0; key < block_count; ++key) {
    if (flags[key] != 0) refined.push_back(key);
  }
  std::erase_if(levels[1], [&](const auto& keyed) { return !is_refined(keyed.first); });
  for (auto& keyed : levels[0]) {
    if (!is_refined(keyed.first) || levels[1].contains(keyed.first)) continue;
    Block& fine = levels[1].try_emplace(keyed.first, cells_per_side[1]).first->second;
    for_each_cell(fine, [&](int row, int column) {
      fine.at(row, column) = keyed.second.at(row / 2, column / 2);
    });
    fine.version = ++changes_;
  }
  migrate(former_owners, owners());
}

// All ranks go through the blocks in one order, so blocking calls cannot lock.
void Hierarchy::migrate(const std::vector<int>& from, const std::vector<int>& to) {
  for (Key key = 0; key < block_count; ++key) {
    if (from[key] == to[key] || (from[key] != rank_ && to[key] != rank_)) continue;
    for (int level = 0; level <= (is_refined(key) ? 1 : 0); ++level) {
      Block& block = levels[level].try_emplace(key, cells_per_side[level]).first->second;
      const auto count = static_cast<int>(block.values.size());
      if (from[key] == rank_) {
        MPI_Send(block.values.data(), count, MPI_DOUBLE, to[key], 0, comm_);
        levels[level].erase(key);
      } else {
        MPI_Recv(block.values.data(), count, MPI_DOUBLE, from[key], 0, comm_, MPI_STATUS_IGNORE);
        block.version = ++changes_;
      }
    }
  }
}

std::uint64_t Hierarchy::digest() {
  std::uint64_t sum = 0;
  for (Level& level : levels) {
    for (auto& keyed : level) {
      std::uint64_t hash = keyed.first;
      for_each_cell(keyed.second, [&](int row, int column) {
        hash = (std::rotl(hash, 23) ^ std::bit_cast<std::uint64_t>(keyed.second.at(row, column))) *
               0x9e3779b97f4a7c15;
      });
      sum += hash;
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, comm_);
  return sum;
}

}  // namespace blocks
