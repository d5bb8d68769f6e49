#pragma once

#include <belay/service.hpp>
#include <vector>

#include "run/console.hpp"
#include "solver/solver.hpp"

namespace clamr {

struct Injection {
  enum class Kind { nan, bitflip, mass, snapshot, kill, hang };

  Kind kind = Kind::nan;
  std::int64_t step = 0;
  int rank = 0;
};

/// Makes the faults that the user asked for, each once.
class Injector {
 public:
  Injector(const Team& team, const Console& console, std::vector<Injection> planned)
      : team_(team), console_(console), planned_(std::move(planned)) {}

  /// For good, since a rollback may go back past the step that a run restarted from.
  void ignore_up_to(std::int64_t step);
  /// Collective. Call it when `step` has been taken and is about to be judged.
  void strike(std::int64_t step, State& state, const Solver& solver, belay::Service& service);

 private:
  void damage_snapshot(const Injection& injection, belay::Service& service) const;

  const Team& team_;
  const Console& console_;
  std::vector<Injection> planned_;
};

}  // namespace clamr
