// Runs every test on all ranks. Rank 0 reports; a failure on any rank is printed and ends the job,
// since the other ranks may be waiting for it. BELAY_TEST_THREADS=funneled asks MPI for less.

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "support/support.hpp"

namespace {

class RankListener : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    fmt::print(stderr, "rank {} failed at {}:{}\n{}\n", belay::test::rank(),
               result.file_name() != nullptr ? result.file_name() : "?", result.line_number(),
               result.message());
  }

  void OnTestEnd(const testing::TestInfo& test) override {
    if (test.result()->Failed() && belay::test::ranks() > 1) {
      fmt::print(stderr, "FAILED {}.{}\n", test.test_suite_name(), test.name());
      std::fflush(nullptr);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
};

}  // namespace

#ifndef MPICH
// Lets other MPIs pretend to have several nodes, as MPICH does when this variable is set.
extern "C" int MPI_Comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info,
                                   MPI_Comm* newcomm) {
  const char* nodes = std::getenv("MPIR_CVAR_NUM_CLIQUES");
  if (nodes == nullptr) return PMPI_Comm_split_type(comm, split_type, key, info, newcomm);
  return PMPI_Comm_split(comm, belay::test::rank() % std::atoi(nodes), key, newcomm);
}
#endif

int main(int argc, char** argv) {
  const char* threads = std::getenv("BELAY_TEST_THREADS");
  const bool funneled = threads != nullptr && std::string_view(threads) == "funneled";
  int provided = 0;
  MPI_Init_thread(&argc, &argv, funneled ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE, &provided);
  testing::InitGoogleTest(&argc, argv);
  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  if (belay::test::rank() != 0) delete listeners.Release(listeners.default_result_printer());
  if (belay::test::ranks() > 1) listeners.Append(new RankListener);
  const int result = RUN_ALL_TESTS();
  MPI_Finalize();
  return result;
}
