#include <bit>

#include "fuzz/target.hpp"
#include "io/initial_state.hpp"
#include "run/simulation.hpp"
#include "support/support.hpp"

// An input is a .crx file without the two runs of bytes that nothing reads.

namespace belay::test {
namespace {

constexpr std::size_t crx_header_bytes = 112;
constexpr std::size_t crx_mesh_at = 768;
constexpr std::size_t crx_tail_bytes = 334;

// 2 x 2 cells, of which the first is split, and a boundary cell.
std::vector<std::string> crx_seeds(const Path& /*folder*/) {
  const std::vector<std::array<int, 3>> cells{{2, 2, 1}, {3, 2, 1}, {2, 3, 1}, {3, 3, 1},
                                              {2, 1, 0}, {1, 2, 0}, {2, 2, 0}, {0, 1, 0}};
  std::string seed(crx_header_bytes, '\0');
  const FileBytes file{seed};
  for (const auto& [at, value] : {std::pair{0, 101}, {4, 2}, {8, 2}, {12, 2}, {16, 2}}) {
    file.set(at, value, 4);
  }
  seed.replace(100, 7, "storage");
  file.set(108, cells.size(), 4);
  for (int column = 0; column < 6; ++column) {
    if (column >= 3) seed.append(1, "HUV"[column - 3]).append(29, '\0');
    for (const auto& cell : cells) {
      const int width = column < 3 ? 4 : 8;
      seed.append(width, '\0');
      file.set(seed.size() - width, column < 3 ? cell[column] : std::bit_cast<std::int64_t>(1.0),
               width);
    }
  }
  return {seed};
}

void run_crx(const std::string& given, const Path& folder) {
  std::string input = given;
  if (input.size() >= crx_header_bytes) {
    input.insert(crx_header_bytes, crx_mesh_at - crx_header_bytes, '\0')
        .append(crx_tail_bytes, '\0');
  }
  write_file(folder / "input", input);
  const clamr::Team team(MPI_COMM_SELF);
  Registry registry;
  clamr::State state(registry);
  state.cfl = clamr::default_cfl;
  clamr::Solver solver(team, state);
  clamr::InitialState(team, folder / "input").load(state, solver);
  std::ignore = solver.step();
}

}  // namespace

FuzzTarget crx_target() { return {"crx", crx_seeds, run_crx}; }

}  // namespace belay::test
