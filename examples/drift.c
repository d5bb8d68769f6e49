/* Particles drift and split for 40 steps per launch. One step goes wrong and is taken back, across
 * a change of size. The next launch goes on from the checkpoint, on any number of ranks. */

#include <belay/belay.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
  double* data; /* Per particle: its place and its mass. */
  size_t count;
} Particles;

static void must(int result) {
  if (result == BELAY_OK) return;
  fprintf(stderr, "%s\n", belay_error_message());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void add_masses(belay_sum* sum, void* context) {
  const Particles* particles = context;
  for (size_t i = 0; i < particles->count; ++i) belay_sum_add(sum, &particles->data[2 * i + 1], 1);
}

static void split(Particles* particles) {
  const size_t count = particles->count;
  double* data = realloc(particles->data, (4 * count + 1) * sizeof(double));
  if (data == NULL) abort();
  for (size_t i = 0; i < count; ++i) {
    data[2 * (count + i)] = data[2 * i];
    data[2 * (count + i) + 1] = data[2 * i + 1] /= 2;
  }
  particles->data = data;
  particles->count = 2 * count;
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  Particles particles = {calloc(2 * 120, sizeof(double)), 0};
  for (int id = rank; id < 120; id += ranks) particles.data[2 * particles.count++ + 1] = 1;

  belay_registry* state = NULL;
  must(belay_registry_create(&state));
  must(belay_bind_resizable(state, "particles", BELAY_FLOAT64, &particles.data, &particles.count,
                            NULL, NULL, 0, "row_shape=2, checks=finite"));

  belay_options* options = NULL;
  belay_service* service = NULL;
  must(belay_options_create(&options));
  must(belay_set_option(options, "disk.directory", "backups"));
  must(belay_set_option(options, "disk.every", "20"));
  must(belay_service_create(MPI_COMM_WORLD, state, options, &service));
  belay_options_destroy(options);
  must(belay_conserve(service, "mass", add_masses, &particles, 1e-12, 0));

  int64_t first = 0;
  must(belay_resume(service, NULL));
  must(belay_step(service, &first));

  int attempt = 0;
  for (int64_t step = first; step < first + 40; must(belay_step(service, &step))) {
    if (step % 20 == 10) split(&particles);
    for (size_t i = 0; i < particles.count; ++i) particles.data[2 * i] += 0.5;
    if (step == 10 && attempt == 0 && rank == 0) particles.data[0] = NAN;

    must(belay_finish_step(service, 1, &attempt));
    if (attempt > 0 && rank == 0) printf("taken back: %s\n", belay_fault_reason(service));
  }
  must(belay_close(service));

  double totals[2] = {(double)particles.count, 0};
  for (size_t i = 0; i < particles.count; ++i) totals[1] += particles.data[2 * i];
  MPI_Allreduce(MPI_IN_PLACE, totals, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("from step %d: %.0f particles at %.1f\n", (int)first, totals[0], totals[1] / totals[0]);
  }

  belay_service_destroy(service);
  belay_registry_destroy(state);
  free(particles.data);
  MPI_Finalize();
  return 0;
}
