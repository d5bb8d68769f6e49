#pragma once

#include "disk/draft.hpp"
#include "disk/phased_job.hpp"

namespace belay::detail {

/// A communicator of this rank alone, so that making and freeing it are local.
class SelfComm {
 public:
  SelfComm() : comm_(Comm(MPI_COMM_SELF).duplicate()) {}
  SelfComm(const SelfComm&) = delete;
  SelfComm& operator=(const SelfComm&) = delete;
  ~SelfComm();

  [[nodiscard]] MPI_Comm handle() const { return comm_.handle(); }

 private:
  Comm comm_;
};

/// The write of one checkpoint, in either format. Its destructor stops it and commits nothing.
class CheckpointWrite {
 public:
  /// Collective, and starts the write. HDF5 is written on the caller's thread in any case.
  CheckpointWrite(const Comm& comm, WriteOrder order, Threading threading);

  [[nodiscard]] bool ready() const { return job_.ready(); }
  [[nodiscard]] double background_seconds() const { return job_.background_seconds(); }
  [[nodiscard]] bool done_with_views() const { return draft_.done_with_views; }
  /// Collective. Returns whether it is committed. If it has failed, cleans up and throws.
  bool advance();

 private:
  Draft draft_;
  PhasedJob job_;
};

}  // namespace belay::detail
