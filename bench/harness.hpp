#pragma once

#include <benchmark/benchmark.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace belay::bench {

inline constexpr std::uint64_t mebibyte = std::uint64_t{1} << 20;
/// Of all ranks together.
inline constexpr std::uint64_t standard_bytes = 256 * mebibyte;

int rank();
int ranks();

using Action = std::function<void()>;

/// Something to time. Only `run` counts.
struct Timed {
  std::string name;
  Action run;
  Action after{};
};

/// Times `work` and its baselines in turn, each after `change`, so that all meet the same caches
/// and the same noise. Reports `ratio` against the first baseline, and `ratio_NAME` against others.
/// Of baselines with one name the fastest counts. A time is that of the slowest rank.
void compare(benchmark::State& state, std::uint64_t bytes, const Action& change, const Timed& work,
             const std::vector<Timed>& baselines, int warm_up_rounds = 4);

/// Collective. Fails the case, and the program, unless `holds` on all ranks.
void require(bool holds, const char* otherwise);

/// The rounds are fixed, because all ranks have to make the same calls.
void add_case(const std::string& name, int rounds, std::function<void(benchmark::State&)> body);
[[nodiscard]] bool any_case_failed();

void add_memory_cases();
void add_patch_cases();
void add_box_cases();
void add_clamr_cases();
void add_node_cases();
void add_disk_cases();
void add_fti_cases();
void add_host_work_case();
/// Only in a build with CUDA.
void add_device_cases();
/// Only in a build that has found AMReX with MPI.
void add_amrex_cases();

}  // namespace belay::bench
