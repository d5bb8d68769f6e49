/* A small FTI program, which wrote golden/fti_v1 when it was linked to release 0.1.0:
 *
 *   mpiexec -n 2 fti_counter config.fti 4321 leave
 *
 * It prints the count that it has recovered, and then counts and saves once on each of LEVELS.
 * With "leave" it ends without FTI_Finalize. */

#include <fti.h>

static void must(bool holds) {
  if (!holds) MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  MPI_Init(&argc, &argv);
  must(FTI_Init(argv[1], MPI_COMM_WORLD) == FTI_SCES);
  int rank = 0;
  MPI_Comm_rank(FTI_COMM_WORLD, &rank);
  int count = 0;
  int own = rank;
  FTI_Protect(0, &count, 1, FTI_INTG);
  FTI_Protect(1, &own, 1, FTI_INTG);
  if (FTI_Status() != 0) must(FTI_Recover() == FTI_SCES);
  must(own == (100 * count) + rank);
  if (rank == 0) printf("from %d\n", count);

  for (const char* level = argv[2]; *level >= '1' && *level <= '4'; ++level) {
    own = (100 * ++count) + rank;
    must(FTI_Checkpoint(count, *level - '0') == FTI_DONE);
  }
  if (argc == 3) must(FTI_Finalize() == FTI_SCES);
  MPI_Finalize();
  return 0;
}
