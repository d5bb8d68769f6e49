#include "harness.hpp"

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <stdexcept>

#include "belay/agree.hpp"

namespace belay::bench {
namespace {

bool failed = false;

double seconds_of(const Action& change, const Timed& timed) {
  change();
  MPI_Barrier(MPI_COMM_WORLD);
  const auto start = std::chrono::steady_clock::now();
  timed.run();
  benchmark::ClobberMemory();
  double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (timed.after) timed.after();
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

}  // namespace

int rank() {
  int value = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &value);
  return value;
}

int ranks() {
  int value = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &value);
  return value;
}

void compare(benchmark::State& state, std::uint64_t bytes, const Action& change, const Timed& work,
             const std::vector<Timed>& baselines, int warm_up_rounds) {
  for (int round = 0; round < warm_up_rounds; ++round) {
    for (const Timed& baseline : baselines) seconds_of(change, baseline);
    seconds_of(change, work);
  }
  std::vector<double> work_times;
  std::vector<std::vector<double>> baseline_times(baselines.size());
  while (state.KeepRunning()) {
    for (std::size_t at = 0; at < baselines.size(); ++at) {
      baseline_times[at].push_back(seconds_of(change, baselines[at]));
    }
    work_times.push_back(seconds_of(change, work));
    state.SetIterationTime(work_times.back());
  }
  std::map<std::string, double> fastest;
  for (std::size_t at = 0; at < baselines.size(); ++at) {
    double& seconds = fastest.try_emplace(baselines[at].name, HUGE_VAL).first->second;
    seconds = std::min(seconds, median(baseline_times[at]));
  }
  const std::string& first = baselines[0].name;
  for (const auto& [name, seconds] : fastest) {
    state.counters[name == first ? "ratio" : "ratio_" + name] = median(work_times) / seconds;
  }
  state.counters[first + "_ms"] = 1e3 * fastest[first];
  state.counters["bytes"] = static_cast<double>(bytes);
  state.SetBytesProcessed(static_cast<std::int64_t>(bytes) * state.iterations());
}

void require(bool holds, const char* otherwise) {
  agree(MPI_COMM_WORLD, [&] {
    if (!holds) throw std::runtime_error(otherwise);
  });
}

void add_case(const std::string& name, int rounds, std::function<void(benchmark::State&)> body) {
  const auto guarded = [body = std::move(body)](benchmark::State& state) {
    try {
      body(state);
    } catch (const std::exception& error) {
      failed = true;
      state.SkipWithError(error.what());
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), guarded)
      ->Iterations(rounds)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
}

bool any_case_failed() { return failed; }

}  // namespace belay::bench
