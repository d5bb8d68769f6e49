// tool_grid_sample DIR: writes a field and patches that do not depend on the number of ranks, as
// step 1, and with one cell of each changed as step 2.

#include <numeric>

#include "belay/belay.hpp"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::vector<double> values(2UL * 4 * 6);
  std::iota(values.begin(), values.end(), 0);
  belay::Registry state;
  const int first = 6 / ranks * rank;
  state.bind_field(
      "u", {.domain = {4, 6}, .components = {{"rho"}, {"E"}}},
      belay::FieldBox<double>{{0, first}, {4, 6 / ranks}, &values[first], {}, {6, 1, 24}});
  state.bind_patches<double>("p", 1, [&](belay::PatchList<double>& list) {
    for (std::uint64_t key = rank; key < 6; key += ranks) list.add({key, 8, &values[8 * key]});
  });
  belay::Service service(MPI_COMM_WORLD, state, {.disk = {.directory = argv[1]}});
  service.snapshot({.step = 1, .level = belay::Level::disk});
  values[24 + 6 + 5] = -1;
  service.snapshot({.step = 2, .level = belay::Level::disk});
  service.close();
  MPI_Finalize();
}
