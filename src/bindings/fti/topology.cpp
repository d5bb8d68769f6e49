#include "topology.hpp"

#include <chrono>
#include <thread>

#include "common.hpp"

namespace belay::fti {
namespace {

// MPI_Wait would spin on a core that the application could use.
void sleep_until_done(MPI_Request& request) {
  std::chrono::microseconds pause(50);
  int is_done = 0;
  for (MPI_Test(&request, &is_done, MPI_STATUS_IGNORE); is_done == 0;
       MPI_Test(&request, &is_done, MPI_STATUS_IGNORE)) {
    std::this_thread::sleep_for(pause);
    pause = std::min(2 * pause, std::chrono::microseconds(20'000));
  }
}

int first_rank_of_host(MPI_Comm world, int node_size) {
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  int first = rank_in(world);
  MPI_Bcast(&first, 1, MPI_INT, 0, host);
  const int ranks_here = size_of(host);
  MPI_Comm_free(&host);
  agree(world, [&] {
    if (ranks_here == node_size) return;
    reject("node_size is {}, but a host has {} ranks; local_test = 1 simulates nodes", node_size,
           ranks_here);
  });
  return first;
}

}  // namespace

// FTI's level 2 is a ring within a group, and fails only if two neighbours are lost. In an even
// group each of belay's pairs are such neighbours. In an odd one some pair would not be.
Redundancy redundancy_of(int level, int group_size) {
  if (level == 1 || group_size == 1) return no_redundancy;
  if (level == 2 && group_size % 2 == 0) return partner;
  return {group_size - (group_size / 2), group_size / 2};
}

Topology::Topology(MPI_Comm world, const Config& config)
    : world_(world),
      final_tag_(config.final_tag),
      workers_(config.workers_per_node()),
      has_heads_(config.head != 0) {
  const int rank = rank_in(world);
  first_of_node_ = config.local_test ? rank - (rank % config.node_size)
                                     : first_rank_of_host(world, config.node_size);
  is_head_ = has_heads_ && rank == first_of_node_;
  MPI_Comm_split(world, is_head_ ? 1 : 0, first_of_node_, &own_);
}

bool Topology::all_started(bool has_started) const {
  if (!has_heads_) return has_started;
  int all = has_started ? 1 : 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, world_, &request);
  sleep_until_done(request);
  return all != 0;
}

// One message each and then a barrier, because programs that fake a crash send these themselves.
void Topology::finish() const {
  if (!has_heads_) return;
  int token = FTI_ENDW;
  if (!is_head_) MPI_Send(&token, 1, MPI_INT, first_of_node_, final_tag_, world_);
  for (int worker = 0; is_head_ && worker < workers_; ++worker) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&token, 1, MPI_INT, MPI_ANY_SOURCE, final_tag_, world_, &request);
    sleep_until_done(request);
  }
  MPI_Barrier(world_);
}

}  // namespace belay::fti
