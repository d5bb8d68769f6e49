#include "disk/checkpoint_write.hpp"

#include "disk/belay_writer.hpp"
#include "disk/hdf5_writer.hpp"

namespace belay::detail {
namespace {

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
  job_.start();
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
