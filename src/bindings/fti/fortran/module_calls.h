/* What the module FTI needs beyond fti.h. */

#ifndef BELAY_FTI_MODULE_CALLS_H
#define BELAY_FTI_MODULE_CALLS_H

#include "fti.h"

extern "C" {
#pragma GCC visibility push(default)

int FTI_fortran_Init(const char* config_file, MPI_Fint comm, MPI_Fint* own_comm);
int FTI_fortran_SetAttribute(int id, const char* name, int dimensions, const int64_t* extents,
                             int which);
int FTI_fortran_Realloc(int id, void* data, void** moved);
/* Says why, and returns FTI_NSCS. */
int FTI_fortran_RefuseSection(int id);

#pragma GCC visibility pop
}

#endif
