#pragma once

#include <sstream>
#include <string>
#include <vector>

#include "run/simulation.hpp"
#include "solver/problems.hpp"
#include "support/support.hpp"

namespace clamr::test {

using namespace belay::test;

/// The solver with no service around it.
struct Model {
  explicit Model(MPI_Comm comm = MPI_COMM_WORLD) : team(comm) { state.cfl = default_cfl; }
  Model(Problem problem, Grid grid, MPI_Comm comm = MPI_COMM_WORLD) : Model(comm) {
    state.grid = grid;
    set_up(problem, team, state, solver);
  }

  void take_steps(int count) {
    for (int step = 0; step < count; ++step) EXPECT_EQ(solver.step().why, "");
  }
  void run_until(double time) {
    while (state.time < time) ASSERT_EQ(solver.step(time).why, "");
  }

  /// The mean of value(row) on each of the n x n squares of `level`, from all ranks.
  [[nodiscard]] std::vector<double> sample(int level, const auto& value) const {
    const int across = state.grid.n << level;
    std::vector<double> means(static_cast<std::size_t>(across) * across);
    const ConstCells cells = state.cells();
    for (Index row = 0, count = state.size(); row < count; ++row) {
      const Cell cell = cells[row];
      const int finer = std::max(cell.level - level, 0);
      const int side = 1 << std::max(level - cell.level, 0);
      for (int at = 0; at < side * side; ++at) {
        const int i = (cell.i >> finer) * side + at % side;
        const int j = (cell.j >> finer) * side + at / side;
        means[j * across + i] += value(row) * cell_area(finer);
      }
    }
    MPI_Allreduce(MPI_IN_PLACE, means.data(), static_cast<int>(means.size()), MPI_DOUBLE, MPI_SUM,
                  team.comm());
    return means;
  }
  [[nodiscard]] std::vector<double> coarse_depth() const {
    return sample(0, [water = state.water()](Index row) { return water.h[row]; });
  }

  Team team;
  belay::Registry registry;
  State state{registry};
  Solver solver{team, state};
};

inline double summed_distance(const std::vector<double>& a, const std::vector<double>& b) {
  double sum = 0;
  for (std::size_t at = 0; at < a.size(); ++at) sum += std::abs(a[at] - b[at]);
  return sum;
}

/// sum |H - reference| / sum |reference - 10|.
inline double relative_distance(const std::vector<double>& depth,
                                const std::vector<double>& reference) {
  return summed_distance(depth, reference) /
         summed_distance(reference, std::vector<double>(reference.size(), 10));
}

inline std::vector<std::string> words_of(const std::string& flags) {
  std::istringstream text(flags);
  std::vector<std::string> words;
  for (std::string word; text >> word;) words.push_back(word);
  return words;
}

inline Settings settings_of(const std::string& flags, int rank_count = ranks()) {
  const std::vector<std::string> words = words_of(flags);
  std::vector<const char*> argv{"clamr_mini"};
  for (const std::string& word : words) argv.push_back(word.c_str());
  return parse_command_line(static_cast<int>(argv.size()), argv.data(), rank_count).settings;
}

/// A whole run, in this process.
inline Report run(const std::string& flags, MPI_Comm comm = MPI_COMM_WORLD) {
  return simulate(Team(comm), settings_of("-i 0 " + flags));
}

}  // namespace clamr::test
