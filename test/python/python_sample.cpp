// python_sample DIR: on 2 ranks, writes one of every kind of name as step 1, and then gives up on a
// NaN in the fine level. Each value is its place in the whole array or field.

#include <cmath>
#include <numeric>

#include "belay/belay.hpp"

namespace {

struct Tracer {
  std::array<float, 2> x;
  std::int64_t id;
};

}  // namespace

template <>
struct belay::ElementTraits<Tracer> {
  static ElementType type() {
    return ElementType::compound(sizeof(Tracer),
                                 {field("x", &Tracer::x), field("id", &Tracer::id)});
  }
};

int main(int argc, char** argv) {
  using namespace belay;
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Registry state;
  double time = 2.5;
  state.bind(
      "time", time,
      {.attributes = {
           {"unit", std::string("µs")}, {"n", std::int64_t{3}}, {"box", std::vector{1.0, 2.0}}}});
  const auto rows = state.allocate<double>("état/rows", 20'000, {.row_shape = {3}}).write();
  std::iota(rows.begin(), rows.end(), 60'000 * rank);
  state.allocate<Tracer>("tracers", 1).write()[0] = {{1, 2}, rank};
  state.allocate<std::complex<float>>("waves", 1).write()[0] = {1, 2};
  state.allocate<int>("empty", 0);
  state.bind_stream(
      "note", [](std::ostream& out) { out << "hi"; }, [](std::istream&) {}, replicated);
  state.allocate_patches<int>("patches", 2).add(7 - rank, {2, 3 + rank})(1, 2) = 7 - rank;

  std::vector<double> places(2UL * 16 * 24);
  std::iota(places.begin(), places.end(), 0);
  std::vector<double> fine = places;
  const std::vector<FieldComponent> components{{"rho"}, {"E"}};
  state.bind_field("level0/u",
                   {.domain = {8, 12},
                    .components = components,
                    .cell_size = {0.5, 0.5},
                    .lower_corner = {-1, 0}},
                   FieldBox<double>{{0, 6 * rank}, {8, 6}, &places[6UL * rank], {}, {12, 1, 96}});
  state.bind_field(
      "level1/u",
      {.domain = {16, 24},
       .components = components,
       .checks = belay::finite,
       .has_gaps = true,
       .level = 1},
      FieldBox<double>{{4, 8 + (4 * rank)}, {6, 4}, &fine[96 + 8 + (4 * rank)], {}, {24, 1, 384}});
  state.bind_field("fortran",
                   {.domain = {5, 4, 2},
                    .first_cell = {1, 1, -3},
                    .components = components,
                    .interleaved = true,
                    .column_major = true,
                    .nodal = {true, false, false}},
                   box(&places[40UL * rank], {1, 1, rank - 3}, {5, 4, 1}));

  Service service(MPI_COMM_WORLD, state,
                  {.disk = {.directory = argv[1]}, .recovery = {.attempts = 0}});
  service.track_time("time");
  service.snapshot({.step = 1, .level = Level::disk});
  fine[(5 * 24) + 13] = NAN;
  int exit_code = 1;
  try {
    std::ignore = service.finish_step();
  } catch (const Error& error) {
    exit_code = error.code() == ErrorCode::gave_up ? 0 : 1;
  }
  service.close();
  MPI_Finalize();
  return exit_code;
}
