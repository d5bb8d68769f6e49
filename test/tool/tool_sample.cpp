// tool_sample DIR: writes steps 1 and 2, which differ in known places.

#include <cmath>
#include <numeric>
#include <ostream>

#include "belay/belay.hpp"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  belay::Registry state;
  std::vector<double> depth(20'000);
  std::iota(depth.begin(), depth.end(), (20'000 * rank) + 0.25);
  state.bind("état/\"H\" 1:2", depth,
             {.attributes = {{"unit", "m"}, {"span", std::vector{-HUGE_VAL, 1.0}}}});
  std::vector<std::complex<float>> waves(rank, {1, -2});
  state.bind("waves", waves);
  std::uint64_t seed = UINT64_MAX - rank;
  state.bind("seed", seed, belay::rank_local);
  state.bind_stream(
      "note", [](std::ostream& out) { out << "abc"; }, [](std::istream&) {}, belay::replicated);

  belay::Service service(MPI_COMM_WORLD, state, {.disk = {.directory = argv[1]}});
  service.snapshot({.step = 1, .level = belay::Level::disk});
  if (rank == 0) depth[7] += 1;
  if (rank == 1) depth[3] -= 5;
  if (rank == 1) waves = {{1, NAN}, {0, 0}};
  state.allocate<int>("late", 1);
  service.snapshot({.step = 2, .level = belay::Level::disk});
  service.close();
  MPI_Finalize();
}
