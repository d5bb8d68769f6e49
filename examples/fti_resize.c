/* An FTI program that restarts on any number of ranks: diffusion on a plate, cut into rows.
 *
 *   belay_example_fti_resize CONFIG STEPS
 *
 * It writes the single file every ten steps. Set failure = 3 to go on from there. */

#include <fti.h>

enum { HEIGHT = 50, WIDTH = 40 };
enum { PLATE, STEP }; /* Both the variables and the global datasets. */

/* `plate` has a ghost row before and after its own. */
static void advance(double (*plate)[WIDTH], int rows, int above, int below) {
  MPI_Sendrecv(plate[1], WIDTH, MPI_DOUBLE, above, 0, plate[rows + 1], WIDTH, MPI_DOUBLE, below, 0,
               FTI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(plate[rows], WIDTH, MPI_DOUBLE, below, 1, plate[0], WIDTH, MPI_DOUBLE, above, 1,
               FTI_COMM_WORLD, MPI_STATUS_IGNORE);
  double old[HEIGHT + 2][WIDTH];
  memcpy(old, plate, (size_t)(rows + 2) * sizeof *plate);
  for (int j = 1; j <= rows; ++j) {
    for (int i = 1; i < WIDTH - 1; ++i)
      plate[j][i] = (old[j][i] + old[j - 1][i] + old[j + 1][i] + old[j][i - 1] + old[j][i + 1]) / 5;
  }
}

/* It depends on every bit and its place, and not on who holds it. */
static uint64_t digest_of(double (*plate)[WIDTH], int rows, int first_row) {
  uint64_t digest = 0;
  for (int cell = 0; cell < rows * WIDTH; ++cell) {
    uint64_t bits = 0;
    memcpy(&bits, &plate[1 + (cell / WIDTH)][cell % WIDTH], sizeof bits);
    digest += bits * (uint64_t)((2 * ((first_row * WIDTH) + cell)) + 1);
  }
  MPI_Allreduce(MPI_IN_PLACE, &digest, 1, MPI_UINT64_T, MPI_SUM, FTI_COMM_WORLD);
  return digest;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (argc != 3 || FTI_Init(argv[1], MPI_COMM_WORLD) != FTI_SCES) MPI_Abort(MPI_COMM_WORLD, 1);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(FTI_COMM_WORLD, &rank);
  MPI_Comm_size(FTI_COMM_WORLD, &ranks);
  const int first_row = HEIGHT * rank / ranks;
  const int rows = (HEIGHT * (rank + 1) / ranks) - first_row;
  static double plate[HEIGHT + 2][WIDTH];
  for (int j = 0; j < rows; ++j) plate[j + 1][0] = first_row + j;
  int step = 0;

  FTIT_hsize_t extents[] = {HEIGHT, WIDTH};
  FTIT_hsize_t offset[] = {(FTIT_hsize_t)first_row, 0};
  FTIT_hsize_t count[] = {(FTIT_hsize_t)rows, WIDTH};
  FTI_Protect(PLATE, plate[1], (int64_t)rows * WIDTH, FTI_DBLE);
  FTI_DefineGlobalDataset(PLATE, 2, extents, "plate", NULL, FTI_DBLE);
  FTI_AddSubset(PLATE, 2, offset, count, PLATE);

  FTIT_hsize_t zero = 0;
  FTIT_hsize_t one = 1;
  FTI_Protect(STEP, &step, 1, FTI_INTG);
  FTI_DefineGlobalDataset(STEP, 1, &one, "step", NULL, FTI_INTG);
  FTI_AddSubset(STEP, 1, &zero, &one, STEP);

  if (FTI_Status() != 0 && FTI_Recover() != FTI_SCES) MPI_Abort(MPI_COMM_WORLD, 1);
  const int first_step = step;
  while (step < strtol(argv[2], NULL, 10)) {
    advance(plate, rows, rank > 0 ? rank - 1 : MPI_PROC_NULL,
            rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL);
    if (++step % 10 == 0) FTI_Checkpoint(step / 10, FTI_L4_H5_SINGLE);
  }
  const uint64_t digest = digest_of(plate, rows, first_row);
  if (rank == 0) printf("from step %d: digest %016llx\n", first_step, (unsigned long long)digest);
  FTI_Finalize();
  MPI_Finalize();
  return 0;
}
