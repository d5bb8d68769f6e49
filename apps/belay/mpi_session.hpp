#pragma once

#include <mpi.h>

namespace belay::tool {

/// For the commands that write, which do so through MPI.
struct MpiSession {
  MpiSession() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  }
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;
  ~MpiSession() { MPI_Finalize(); }

  int rank = 0;
};

}  // namespace belay::tool
