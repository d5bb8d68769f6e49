#include "base/float_env.hpp"
#include "base/sum_access.hpp"
#include "comm/comm.hpp"

namespace belay {

double ExactSum::total(MPI_Comm comm) const {
  const detail::DefaultFloatEnv float_env;
  ExactSum all = *this;
  detail::Comm(comm).sum_after_agreement(detail::SumAccess::words(all));
  return all.value();
}

}  // namespace belay
