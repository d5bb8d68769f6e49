#include "base/sum_access.hpp"
#include "comm/comm.hpp"

namespace belay {

double ExactSum::total(MPI_Comm comm) const {
  ExactSum all = *this;
  detail::Comm(comm).sum_after_agreement(detail::SumAccess::words(all));
  return all.value();
}

}  // namespace belay
