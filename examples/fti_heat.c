/* Heat spreads along a rod that is refined twice. Nothing here is belay's: it is written for FTI.
 *
 *   mpiexec -n 8 belay_example_fti config.fti LEVELS [plain|incremental [STEP]]
 *
 * Every tenth step is saved, on the levels in LEVELS in turn, such as 1213. At STEP the last rank
 * kills itself. Run it again to go on. */

#define _POSIX_C_SOURCE 200809L

#include <fti.h>
#include <signal.h>

enum { STEP_ID, HEAT_ID, LAST_STEP = 50 };

static void must(bool holds) {
  if (!holds) MPI_Abort(MPI_COMM_WORLD, 1);
}

static double* refine(double* heat, long* cells) {
  must((heat = realloc(heat, 2 * *cells * sizeof(double))) != NULL);
  *cells *= 2;
  for (long i = *cells - 1; i > 0; --i) heat[i] = heat[i / 2];
  return heat;
}

static void advance(double* heat, long cells, int rank, int ranks) {
  const int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int right = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
  double before = heat[0];
  double beyond = heat[cells - 1];
  MPI_Sendrecv(&heat[cells - 1], 1, MPI_DOUBLE, right, 0, &before, 1, MPI_DOUBLE, left, 0,
               FTI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&heat[0], 1, MPI_DOUBLE, left, 0, &beyond, 1, MPI_DOUBLE, right, 0, FTI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  for (long i = 0; i < cells; ++i) {
    const double here = heat[i];
    heat[i] += 0.25 * (before - 2 * here + (i + 1 < cells ? heat[i + 1] : beyond));
    before = here;
  }
}

static void save(int id, int level, bool incremental) {
  if (!incremental) {
    must(FTI_Checkpoint(id, level) == FTI_DONE);
    return;
  }
  must(FTI_InitICP(id, level, true) == FTI_SCES);
  must(FTI_AddVarICP(HEAT_ID) == FTI_SCES);
  must(FTI_AddVarICP(STEP_ID) == FTI_SCES);
  must(FTI_FinalizeICP() == FTI_SCES);
}

static uint64_t digest_of(const double* heat, long cells, int rank) {
  uint64_t digest = (uint64_t)rank;
  for (long i = 0; i < cells; ++i) {
    uint64_t bits = 0;
    memcpy(&bits, &heat[i], sizeof bits);
    digest = (digest ^ bits) * 1099511628211U + (digest >> 32);
  }
  MPI_Allreduce(MPI_IN_PLACE, &digest, 1, MPI_UINT64_T, MPI_BXOR, FTI_COMM_WORLD);
  return digest;
}

int main(int argc, char** argv) {
  if (argc < 3 || argv[2][0] == '\0') {
    fprintf(stderr, "usage: %s CONFIG LEVELS [plain|incremental [STEP]]\n", argv[0]);
    return 2;
  }
  const char* levels = argv[2];
  const bool incremental = argc > 3 && strcmp(argv[3], "incremental") == 0;
  const int fatal_step = argc > 4 ? atoi(argv[4]) : -1;

  MPI_Init(&argc, &argv);
  if (FTI_Init(argv[1], MPI_COMM_WORLD) != FTI_SCES) return 1;
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(FTI_COMM_WORLD, &rank);
  MPI_Comm_size(FTI_COMM_WORLD, &ranks);

  int step = 0;
  long cells = 9000 + 1111 * rank;
  double* heat = malloc(cells * sizeof(double));
  must(heat != NULL);
  for (long i = 0; i < cells; ++i) heat[i] = (double)((i * i + rank) % 101);
  FTI_Protect(STEP_ID, &step, 1, FTI_INTG);
  FTI_Protect(HEAT_ID, heat, cells, FTI_DBLE);

  if (FTI_Status() != 0) {
    cells = FTI_GetStoredSize(HEAT_ID) / (long)sizeof(double);
    heat = FTI_Realloc(HEAT_ID, heat);
    must(FTI_Recover() == FTI_SCES);
  }
  const int first_step = step;

  while (step < LAST_STEP) {
    if (step == 15 || step == 33) {
      heat = refine(heat, &cells);
      FTI_Protect(HEAT_ID, heat, cells, FTI_DBLE);
    }
    advance(heat, cells, rank, ranks);
    if (++step % 10 == 0) {
      save(step / 10, levels[(step / 10 - 1) % strlen(levels)] - '0', incremental);
    }
    if (step == fatal_step && rank == ranks - 1) raise(SIGKILL);
  }

  const unsigned long long digest = digest_of(heat, cells, rank);
  if (rank == 0) printf("from step %d on %d ranks: %016llx\n", first_step, ranks, digest);
  free(heat);
  must(FTI_Finalize() == FTI_SCES);
  MPI_Finalize();
  return 0;
}
