#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace belay::test {

/// What belay may go back to, and what it must at least have kept. The same on all ranks.
struct StormModel {
  struct State {
    std::int64_t step;
    std::uint64_t salt;
    bool operator==(const State&) const = default;
  };
  /// Steps that are sure to be stored, or -1.
  struct Floors {
    std::int64_t disk = -1;
    std::int64_t node = -1;
    int node_ranks = 0;
    bool is_disk_damaged = false;
  };

  /// The good states that no finished restore has left behind.
  std::vector<State> reachable;
  Floors floors;

  void went_back_to(std::int64_t step) {
    std::erase_if(reachable, [&](const State& state) { return state.step > step; });
    // A level keeps some copy, but perhaps an older one.
    for (std::int64_t* floor : {&floors.disk, &floors.node}) {
      if (*floor > step) *floor = 0;
    }
  }

  /// Collective on all ranks, of which only the first are in a launch.
  void share() {
    std::uint64_t count = reachable.size();
    MPI_Bcast(&count, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    reachable.resize(count);
    MPI_Bcast(reachable.data(), static_cast<int>(count * sizeof(State)), MPI_BYTE, 0,
              MPI_COMM_WORLD);
    MPI_Bcast(&floors, sizeof floors, MPI_BYTE, 0, MPI_COMM_WORLD);
  }
};

/// How often each kind of fault has struck. Rank 0's counts.
using FaultCounts = std::map<std::string, int>;

}  // namespace belay::test
