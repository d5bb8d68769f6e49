#include "support/collective_counter.hpp"

#include <mpi.h>

#include <atomic>

namespace {

std::atomic<std::uint64_t> collective_calls = 0;

}  // namespace

std::uint64_t belay::test::collectives() { return collective_calls; }

// MPI's profiling interface. These are all the collectives that the library calls.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
#define BELAY_COUNT(name, parameters, arguments) \
  extern "C" int name parameters {               \
    ++collective_calls;                          \
    return P##name arguments;                    \
  }
#define BELAY_FROM_TO                                                               \
  const void *from, int from_count, MPI_Datatype from_type, void *to, int to_count, \
      MPI_Datatype to_type
#define BELAY_FROM_TO_ARGUMENTS from, from_count, from_type, to, to_count, to_type

BELAY_COUNT(MPI_Iallreduce,
            (const void* from, void* to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
             MPI_Request* request),
            (from, to, count, type, op, comm, request))
BELAY_COUNT(MPI_Iexscan,
            (const void* from, void* to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
             MPI_Request* request),
            (from, to, count, type, op, comm, request))
BELAY_COUNT(MPI_Ibcast,
            (void* bytes, int count, MPI_Datatype type, int root, MPI_Comm comm,
             MPI_Request* request),
            (bytes, count, type, root, comm, request))
BELAY_COUNT(MPI_Igather, (BELAY_FROM_TO, int root, MPI_Comm comm, MPI_Request* request),
            (BELAY_FROM_TO_ARGUMENTS, root, comm, request))
BELAY_COUNT(MPI_Iscatter, (BELAY_FROM_TO, int root, MPI_Comm comm, MPI_Request* request),
            (BELAY_FROM_TO_ARGUMENTS, root, comm, request))
BELAY_COUNT(MPI_Ibarrier, (MPI_Comm comm, MPI_Request* request), (comm, request))
BELAY_COUNT(MPI_Iallgather, (BELAY_FROM_TO, MPI_Comm comm, MPI_Request* request),
            (BELAY_FROM_TO_ARGUMENTS, comm, request))
// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
