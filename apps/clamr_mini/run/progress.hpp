#pragma once

#include <belay/error.hpp>
#include <belay/options.hpp>
#include <belay/statistics.hpp>
#include <belay/verdict.hpp>
#include <chrono>

#include "io/report.hpp"
#include "run/console.hpp"
#include "run/settings.hpp"

namespace clamr {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Tells the user how a run is going and what it cost, as rank 0 sees it. All calls are local.
class Progress {
 public:
  Progress(const Console& console, const Settings& settings, int ranks)
      : console_(console), settings_(settings), ranks_(ranks) {}

  void begin(std::int64_t step, const State& state, std::uint64_t cells, double mass,
             const belay::Options& options);
  void print_restart(const belay::SnapshotCopy& copy, const std::filesystem::path& path) const;
  void warn_of_failed_save(const belay::Error& error);
  void count_step(std::uint64_t cells, double solver_seconds);
  void print_line(std::int64_t step, const State& state, const Solver& solver, double mass);
  void print_fall(const belay::Fall& fall, double cfl) const;
  void print_summary(const Report& report, const belay::Statistics& statistics) const;

 private:
  const Console& console_;
  const Settings& settings_;
  int ranks_;
  Stopwatch clock_;
  std::int64_t first_step_ = 0;
  double first_time_ = 0;
  double first_mass_ = 0;
  std::uint64_t steps_ = 0;
  std::uint64_t failed_saves_ = 0;
  double cell_steps_ = 0;
  double solver_seconds_ = 0;
};

}  // namespace clamr
