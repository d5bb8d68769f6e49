#include "topology.hpp"

#include <chrono>
#include <thread>

#include "common.hpp"

namespace belay::fti {
namespace {

/// Plus the reply, under final_tag. Any other number there means that the sender has finished.
constexpr int reply_request = 1 << 20;

// MPI_Wait would spin on a core that the application could use.
MPI_Status sleep_until_done(MPI_Request& request) {
  MPI_Status status{};
  std::chrono::microseconds pause(50);
  int is_done = 0;
  for (MPI_Test(&request, &is_done, &status); is_done == 0; MPI_Test(&request, &is_done, &status)) {
    std::this_thread::sleep_for(pause);
    pause = std::min(2 * pause, std::chrono::microseconds(20'000));
  }
  return status;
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
      general_tag_(config.general_tag),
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

void Topology::ask_for_reply(int result) const {
  if (!has_heads_) return;
  drop_replies();
  const int token = reply_request + result;
  MPI_Send(&token, 1, MPI_INT, first_of_node_, final_tag_, world_);
}

void Topology::drop_replies() const {
  for (int has_come = 1, reply = 0; has_come != 0;) {
    MPI_Iprobe(first_of_node_, general_tag_, world_, &has_come, MPI_STATUS_IGNORE);
    if (has_come != 0)
      MPI_Recv(&reply, 1, MPI_INT, first_of_node_, general_tag_, world_, MPI_STATUS_IGNORE);
  }
}

// One message each and then a barrier, because programs that fake a crash send these themselves.
void Topology::finish() const {
  if (!has_heads_) return;
  int token = FTI_ENDW;
  if (!is_head_) MPI_Send(&token, 1, MPI_INT, first_of_node_, final_tag_, world_);
  for (int working = is_head_ ? workers_ : 0; working > 0;) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&token, 1, MPI_INT, MPI_ANY_SOURCE, final_tag_, world_, &request);
    const int sender = sleep_until_done(request).MPI_SOURCE;
    if (token >= reply_request + FTI_NSCS && token <= reply_request + FTI_MAX_LEVEL_ID) {
      token -= reply_request;
      MPI_Send(&token, 1, MPI_INT, sender, general_tag_, world_);
    } else {
      --working;
    }
  }
  MPI_Barrier(world_);
  if (!is_head_) drop_replies();
}

}  // namespace belay::fti
