#pragma once

#include "io/state_file.hpp"
#include "solver/solver.hpp"

namespace clamr {

/// A CLAMR state to start from. Errors name the file, and are the same on all ranks.
class InitialState {
 public:
  /// Collective. Opens the file, whatever it is called, and checks its header.
  InitialState(const Team& team, std::filesystem::path path);

  [[nodiscard]] const StateHeader& header() const { return file_->header; }
  [[nodiscard]] Grid grid() const;

  /// Collective. Each rank reads a slice. The real cells must tile the grid and be 2:1 balanced.
  void load(State& state, Solver& solver);

 private:
  void read_slice(State& state);

  const Team& team_;
  std::filesystem::path path_;
  std::unique_ptr<StateFile> file_;
};

}  // namespace clamr
