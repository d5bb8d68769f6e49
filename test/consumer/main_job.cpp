// Each launch takes 20 steps from the last checkpoint. The first has a fall just after a regrid.

#include <mpi.h>

#include <belay/belay.hpp>
#include <cmath>
#include <iostream>
#include <vector>

namespace {

void refine(std::vector<double>& cells) {
  std::vector<double> finer;
  for (const double mass : cells) finer.insert(finer.end(), 2, mass / 2);
  cells = finer;
}

void simulate(std::ostream& report, int rank, int ranks) {
  std::vector<double> cells;
  for (int id = rank; id < 100; id += ranks) cells.push_back(id + 1);

  belay::Registry state;
  state.bind("cells", cells, {.checks = belay::positive});
  belay::Service service(MPI_COMM_WORLD, state,
                         {.memory = {.every = 1}, .disk = {.every = 10, .directory = "backups"}});
  service.resume();
  const std::int64_t first_step = service.step();

  bool has_fallen = false;
  while (service.step() < first_step + 20) {
    if (service.step() % 20 == 7) refine(cells);
    for (double& mass : cells) mass += 1;
    if (service.step() == 7 && !has_fallen && rank == ranks - 1) cells.back() = NAN;
    if (const auto fall = service.finish_step()) {
      report << "fell in " << fall->fault.array << ", back to " << fall->restored.step << "; ";
      has_fallen = true;
    }
  }
  service.close();

  belay::ExactSum mass;
  for (const double cell : cells) mass.add(cell);
  report << "from step " << first_step << ": mass " << mass.total(MPI_COMM_WORLD) << "; ";

  try {
    static_cast<void>(state.get("absent"));
  } catch (const belay::Error& error) {
    report << "caught error " << static_cast<int>(error.code()) << '\n';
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
  std::ostream silence(nullptr);
  simulate(rank == 0 ? std::cout : silence, rank, ranks);
  MPI_Finalize();
  return 0;
}
