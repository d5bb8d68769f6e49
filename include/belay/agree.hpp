#pragma once

#include <mpi.h>

#include <functional>

#include "belay/export.hpp"

namespace belay {

/// Collective. Runs `work` on this rank. If it throws on any rank, every rank throws the same
/// belay::Error: that of the lowest rank that failed. `work` itself must not communicate.
/// Costs one small allreduce.
BELAY_API void agree(MPI_Comm comm, const std::function<void()>& work);

}  // namespace belay
