/* Gives extents in each way that C programs do, waits for its head's reply, and keeps level 4. */

#include <fti.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  FTI_Init("config.fti", MPI_COMM_WORLD);
  int values[6] = {0};
  int narrow[] = {2, 3};
  const int64_t wide[] = {2, 3};
  for (int id = 0; id < 6; ++id) FTI_Protect(id, values, 6, FTI_INTG);
  const fti_id_t pair = FTI_InitCompositeType("pair", 2 * sizeof values, NULL);
  int failures = FTI_DefineDataset(0, 2, narrow, "a", NULL) + FTI_DefineDataset(1, 2, wide, "b", NULL);
  failures += FTI_DefineDataset(2, 2, (int[]){2, 3}, "c", NULL);
  failures += FTI_DefineDataset(3, 3, (int64_t[]){1, 2, 3}, "d", NULL);
  failures += FTI_DefineDataset(4, 0, NULL, "e", NULL) + FTI_DefineDataset(5, 0, 0, "f", NULL);
  failures += FTI_AddVectorField(pair, "narrow", FTI_INTG, 0, 2, (int[]){2, 3});
  failures += FTI_AddVectorField(pair, "wide", FTI_INTG, sizeof values, 2, wide);

  int rank = 0;
  int reply = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int tag = FTI_GetConfig("config.fti", FTI_COMM_WORLD).configuration.generalTag;
  FTI_Checkpoint(1, FTI_L4);
  MPI_Recv(&reply, 1, MPI_INT, rank - 1, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  FTI_Checkpoint(2, FTI_L4); /* This reply is left for FTI_Finalize. */
  if (rank == 1) printf("%d failures, and reply %d under tag %d\n", failures, reply, tag);
  FTI_Finalize();
  MPI_Finalize();
  return 0;
}
