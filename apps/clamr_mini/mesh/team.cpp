#include "mesh/team.hpp"

#include <thread>

namespace clamr {

MPI_Status wait_for(MPI_Request& request) {
  MPI_Status status{};
  int done = 0;
  while (MPI_Test(&request, &done, &status) == MPI_SUCCESS && done == 0) std::this_thread::yield();
  return status;
}

Team::Team(MPI_Comm comm) : comm_(comm) {
  MPI_Comm_rank(comm, &rank_);
  MPI_Comm_size(comm, &size_);
}

void Team::on_root(const std::function<void()>& work) const {
  agree([&] {
    if (is_root()) work();
  });
}

Team::Place Team::place_on_node() const {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  const Team neighbours(node);
  MPI_Comm_free(&node);
  return {neighbours.rank(), neighbours.size()};
}

std::string Team::text_of_root(std::string text) const {
  text.resize(gather(text.size()).front());
  MPI_Bcast(text.data(), static_cast<int>(text.size()), MPI_CHAR, 0, comm_);
  return text;
}

std::vector<int> Team::transpose(const std::vector<int>& for_each) const {
  std::vector<int> from_each(size_);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ialltoall(for_each.data(), 1, MPI_INT, from_each.data(), 1, MPI_INT, comm_, &request);
  wait_for(request);
  return from_each;
}

void Team::gather_bytes(const void* mine, int bytes, void* all) const {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, comm_, &request);
  wait_for(request);
}

}  // namespace clamr
