#include "module_calls.h"

#include <algorithm>

#include "../boundary.hpp"

using namespace belay::fti;

int FTI_fortran_Init(const char* config_file, MPI_Fint comm, MPI_Fint* own_comm) {
  *own_comm = comm;
  if (!is_mpi_running()) return FTI_Init(config_file, MPI_COMM_NULL);
  const int result = FTI_Init(config_file, MPI_Comm_f2c(comm));
  if (FTI_COMM_WORLD != MPI_COMM_NULL) *own_comm = MPI_Comm_c2f(FTI_COMM_WORLD);
  return result;
}

int FTI_fortran_SetAttribute(int id, const char* name, int dimensions, const int64_t* extents,
                             int which) {
  FTIT_attribute attribute{};
  copy_name(attribute.name, name);
  attribute.dim.ndims = dimensions;
  std::copy_n(extents, std::min<std::size_t>(dimensions, std::size(attribute.dim.count)),
              attribute.dim.count);
  return FTI_SetAttribute(id, attribute, which);
}

int FTI_fortran_RefuseSection(int id) {
  return perform("FTI_Protect",
                 [&](Session& /*session*/) { reject("variable {} is not contiguous", id); });
}

int FTI_fortran_Realloc(int id, void* data, void** moved) {
  *moved = data;
  return perform("FTI_Realloc", [&](Session& session) { *moved = session.reallocate(id, data); });
}
