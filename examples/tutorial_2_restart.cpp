// Particles drift for 100 steps per launch, and go on from there on any number of ranks.

#include <mpi.h>

#include <belay/belay.hpp>
#include <iostream>
#include <vector>

struct Particle {
  double x = 0;
  double speed = 0;
};

template <>
struct belay::ElementTraits<Particle> {
  static ElementType type() {
    return ElementType::compound(sizeof(Particle),
                                 {field("x", &Particle::x), field("speed", &Particle::speed)});
  }
};

namespace {

void simulate(int rank, int ranks) {
  std::vector<Particle> particles;
  for (int id = rank; id < 1000; id += ranks) particles.push_back({0, id * 0.5});

  belay::Registry state;
  state.bind("particles", particles, {.checks = belay::finite});
  belay::Service service(MPI_COMM_WORLD, state, {.disk = {.every = 50, .directory = "backups"}});
  const auto resumed = service.resume();

  const std::int64_t last_step = service.step() + 100;
  while (service.step() < last_step) {
    for (Particle& particle : particles) particle.x += particle.speed;
    if (auto fall = service.finish_step()) std::cerr << fall->fault.reason << '\n';
  }
  service.close();

  belay::ExactSum distance;
  for (const Particle& particle : particles) distance.add(particle.x);
  const double total = distance.total(MPI_COMM_WORLD);
  if (rank == 0) {
    std::cout << "steps " << (resumed ? resumed->step : 0) << " to " << last_step
              << ": mean distance " << total / 1000 << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int status = 0;
  try {
    simulate(rank, ranks);
  } catch (const belay::Error& error) {
    if (rank == 0) std::cerr << error.what() << '\n';
    status = 1;
  }
  MPI_Finalize();
  return status;
}
