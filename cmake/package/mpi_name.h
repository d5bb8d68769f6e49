/* A program that belayMpi.cmake compiles and never runs: it reads the name out of the binary. */

#include <mpi.h>

#define QUOTED(text) #text
#define TEXT(macro) QUOTED(macro)

#if defined(OPEN_MPI)
#define NAME "Open MPI " TEXT(OMPI_MAJOR_VERSION) "." TEXT(OMPI_MINOR_VERSION)
#elif defined(MPICH_VERSION) /* Also those derived from it, which keep its binary interface. */
#define NAME "MPICH " MPICH_VERSION
#else
#define NAME "another MPI " TEXT(MPI_VERSION) "." TEXT(MPI_SUBVERSION)
#endif

static const char name[] = "INFO:mpi[" NAME "]";

int main(int argc, char** argv) { return argv != 0 && name[argc] != 0; }
