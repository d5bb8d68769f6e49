#include "disk/checkpoint_write.hpp"

#include "disk/belay_writer.hpp"
#include "disk/hdf5_writer.hpp"

namespace belay::detail {
namespace {

bool mpi_has_ended() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

bool is_hdf5(const Draft& draft) { return draft.order.options.format == FileFormat::hdf5; }

}  // namespace

SelfComm::~SelfComm() {
  if (!mpi_has_ended()) (void)attempt([&] { comm_.free(); });
}

CheckpointWrite::CheckpointWrite(const Comm& comm, WriteOrder order, Threading threading)
    : draft_(comm, std::move(order)),
      job_(comm, is_hdf5(draft_) ? Threading::caller : threading,
           is_hdf5(draft_) ? hdf5_phases(comm, draft_) : belay_phases(draft_, threading),
           draft_.stop) {
  if (threading == Threading::everything &&
      MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &finalize_key_, nullptr) ==
          MPI_SUCCESS) {
    MPI_Comm_set_attr(MPI_COMM_SELF, finalize_key_, this);
  }
  job_.start();
}

CheckpointWrite::~CheckpointWrite() {
  job_.abandon();
  if (finalize_key_ == MPI_KEYVAL_INVALID || mpi_has_ended()) return;
  MPI_Comm_delete_attr(MPI_COMM_SELF, finalize_key_);
  MPI_Comm_free_keyval(&finalize_key_);
}

int CheckpointWrite::on_finalize(MPI_Comm, int, void* write, void*) {
  static_cast<CheckpointWrite*>(write)->job_.abandon();
  return MPI_SUCCESS;
}

bool CheckpointWrite::advance() {
  try {
    return job_.advance();
  } catch (...) {
    draft_.discard();
    throw current_error({.path = draft_.order.target});
  }
}

}  // namespace belay::detail
