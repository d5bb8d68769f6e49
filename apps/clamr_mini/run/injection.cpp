#include "run/injection.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <belay/fault_injection.hpp>
#include <bit>
#include <csignal>
#include <limits>

namespace clamr {
namespace {

constexpr double leaked_part = 1e-6;

// Sets the highest bit of the exponent that is clear. Clearing one instead would empty the cell,
// and on a large mesh one fine cell weighs less than the tolerance.
double with_flipped_bit(double depth) {
  const auto bits = std::bit_cast<std::uint64_t>(depth);
  const int bit = std::max(52, 62 - std::countl_one(bits << 1));
  return std::bit_cast<double>(bits ^ std::uint64_t{1} << bit);
}

// The rank that was named, or else the next one that has cells.
int victim(const Injection& injection, const std::vector<Share>& shares) {
  std::size_t rank = injection.rank;
  while (shares[rank].cells == 0) rank = (rank + 1) % shares.size();
  return static_cast<int>(rank);
}

void spoil_depth(const Team& team, Injection::Kind kind, int rank, State& state) {
  belay::ExactSum mass;
  team.agree([&] { state.add_mass(mass); });
  const double leak = leaked_part * mass.total(team.comm());
  const auto spoil = [&](std::span<double> depth) {
    double& middle = depth[depth.size() / 2];
    if (kind == Injection::Kind::nan) {
      middle = std::numeric_limits<double>::quiet_NaN();
    } else if (kind == Injection::Kind::bitflip) {
      middle = with_flipped_bit(middle);
    } else {
      const double remains = 1 - leak / mass.value();
      for (double& each : depth) each *= remains;
    }
  };
  team.agree([&] {
    if (team.rank() == rank) state.change_depth(spoil);
  });
}

}  // namespace

void Injector::damage_snapshot(const Injection& injection, belay::Service& service) const {
  int damaged = 0;
  team_.agree([&] {
    if (team_.rank() == injection.rank) damaged = belay::damage_newest_snapshot(service);
  });
  if (team_.gather(damaged)[injection.rank] == 0) {
    console_.warn(
        fmt::format("step {}: rank {} has no snapshot to damage", injection.step, injection.rank));
  }
}

void Injector::ignore_up_to(std::int64_t step) {
  std::erase_if(planned_, [&](const Injection& injection) { return injection.step <= step; });
}

void Injector::strike(std::int64_t step, State& state, const Solver& solver,
                      belay::Service& service) {
  for (const Injection& injection : planned_) {
    if (injection.step != step) continue;
    if (injection.kind == Injection::Kind::kill) {
      service.wait();
      if (team_.rank() == injection.rank) std::raise(SIGKILL);
    } else if (injection.kind == Injection::Kind::hang) {
      service.wait();
      while (team_.rank() == injection.rank) pause();
    } else if (injection.kind == Injection::Kind::snapshot) {
      damage_snapshot(injection, service);
    } else {
      spoil_depth(team_, injection.kind, victim(injection, solver.shares()), state);
    }
  }
  std::erase_if(planned_, [&](const Injection& injection) { return injection.step == step; });
}

}  // namespace clamr
