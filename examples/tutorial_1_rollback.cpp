// Heat spreads round a ring of cells, with a time step that is too long to be stable.

#include <mpi.h>

#include <belay/belay.hpp>
#include <iostream>

namespace {

constexpr int cells = 100;  // On each rank.

void diffuse(std::span<const double> heat, std::span<double> next, double dt, int rank, int ranks) {
  const int below = (rank + ranks - 1) % ranks;
  const int above = (rank + 1) % ranks;
  double left = 0;
  double right = 0;
  MPI_Sendrecv(&heat.back(), 1, MPI_DOUBLE, above, 0, &left, 1, MPI_DOUBLE, below, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&heat.front(), 1, MPI_DOUBLE, below, 0, &right, 1, MPI_DOUBLE, above, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < cells; ++i) {
    const double around = (i > 0 ? heat[i - 1] : left) + (i + 1 < cells ? heat[i + 1] : right);
    next[i] = heat[i] + dt * (around - 2 * heat[i]);
  }
}

void simulate(int rank, int ranks) {
  belay::Registry state;
  auto heat = state.allocate<double>("heat", cells,
                                     {.flags = belay::by_reference, .checks = belay::non_negative});
  auto next = state.allocate<double>("next", cells, belay::scratch);
  double time = 0;
  double dt = 1.6;
  state.bind("time", time);
  state.bind("dt", dt, belay::kept);
  if (rank == 0) heat.write()[cells / 2] = 1000;

  belay::Service service(MPI_COMM_WORLD, state, {.memory = {.every = 1, .depth = 3}});
  service.conserve("heat", [&](belay::ExactSum& sum) { sum.add(heat.read()); });
  service.track_time("time");
  service.start();

  while (time < 20) {
    diffuse(heat.read(), next.overwrite(cells), dt, rank, ranks);
    state.swap(heat, next);
    time += dt;
    if (auto fall = service.finish_step()) {
      if (fall->attempt > 1) dt /= 2;
      if (rank == 0) std::cout << fall->fault.reason << "; again with dt = " << dt << '\n';
    }
  }
  if (rank == 0) std::cout << "done after " << service.step() << " steps\n";
  service.close();
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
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
