#include <mpi.h>

#include <string_view>

#include "harness.hpp"

namespace {

class SilentReporter final : public benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {}
};

}  // namespace

int main(int argc, char** argv) {
  using namespace belay::bench;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  // Only rank 0 writes a report, and all ranks must take the cases in the same order.
  std::vector<char*> arguments(argv, argv + argc);
  std::erase_if(arguments, [](std::string_view argument) {
    return (rank() != 0 && argument.starts_with("--benchmark_out")) ||
           (ranks() > 1 && argument.starts_with("--benchmark_enable_random_interleaving"));
  });
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (count > 1) {
    if (rank() == 0) benchmark::ReportUnrecognizedArguments(count, arguments.data());
    MPI_Finalize();
    return 2;
  }

  add_memory_cases();
  add_patch_cases();
  add_box_cases();
  add_clamr_cases();
  add_node_cases();
  add_disk_cases();
  add_fti_cases();
  add_host_work_case();
#if defined(BELAY_BENCH_CUDA)
  add_device_cases();
#endif
#if defined(BELAY_BENCH_AMREX)
  add_amrex_cases();
#endif
  SilentReporter silent;
  benchmark::RunSpecifiedBenchmarks(rank() == 0 ? nullptr : &silent);
  benchmark::Shutdown();
  MPI_Finalize();
  return any_case_failed() ? 1 : 0;
}
