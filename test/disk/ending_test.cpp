// A job may end MPI, or die, with its store still open. This program is that job too.

#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "faulty_file_system.hpp"
#include "node/node_store.hpp"
#include "sample.hpp"
#include "support/launch.hpp"

namespace belay::test {
namespace {

using namespace detail;

TEST(Job, DISABLED_EndsWhileItWrites) {
  const std::string_view ending = std::getenv("ENDING");
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  const Comm comm = world();
  FaultyFileSystem files;
  const Log log({}, comm.rank());
  std::unique_ptr<Store> store;
  if (std::getenv("ON_NODES") != nullptr) {
    const NodeOptions node{.directory = "nodes", .redundancy = partner, .ranks_per_node = 1};
    store = make_node_store(comm, {.node = node}, log, files);
  } else {
    store = std::make_unique<DiskStore>(comm, DiskOptions{.directory = "run"}, log, files);
  }
  const auto latest = store->candidates();
  fmt::print("found {}\n", latest.size());
  std::fflush(stdout);
  store->continue_from(latest.empty() ? SnapshotInfo{} : latest[0].info);
  if (latest.empty()) save_fully(*store, small_sample({1, 1, 0, 1}).view(comm.rank(), comm.size()));

  // Rank 0 is in the middle of its data. The other may wait for it in a collective, except at
  // MPI_Finalize: MPICH drops its locks there before it tells anyone.
  std::atomic<bool> writing = false;
  files.before = [&](std::string_view operation, const std::filesystem::path&) {
    if (operation != "write" || writing.exchange(true)) return;
    if (comm.rank() == 0 || ending == "finalized")
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
  };
  store->save(small_sample({1, 2, 0, 2}, 100'000).view(comm.rank(), comm.size()));
  while (!writing) std::this_thread::yield();
  if (ending == "killed") std::raise(SIGKILL);
  if (ending == "destroyed") store.reset();
  MPI_Finalize();
  store.reset();
}

// Without close(), the communicator and the buffer of an open collective are left to MPI.
Outcome launch_job(const TempDir& dir, std::vector<std::string> environment) {
  environment.emplace_back("LSAN_OPTIONS=detect_leaks=0");
  return launch({std::filesystem::read_symlink("/proc/self/exe"), "--gtest_also_run_disabled_tests",
                 "--gtest_filter=Job.*"},
                {.ranks = 2,
                 .directory = dir.path(),
                 .environment = std::move(environment),
                 .timeout_seconds = 60});
}

TEST(Ending, MpiFinalizeStopsANodeCopy) {
  const TempDir dir;
  const Outcome outcome = launch_job(dir, {"ENDING=finalized", "ON_NODES=1"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
}

TEST(Ending, NeitherHangsNorKeepsTheLockNorCommits) {
  const TempDir dir;
  std::string found = "found 0";
  for (const std::string ending : {"killed", "finalized", "destroyed"}) {
    const Outcome outcome = launch_job(dir, {"ENDING=" + ending});
    SCOPED_TRACE(ending + "\n" + outcome.out + outcome.err);
    EXPECT_EQ(outcome.exit_code == 0, ending != "killed");
    EXPECT_NE(outcome.out.find(found), std::string::npos);
    found = "found 1";
    // The one checkpoint, and only this job's leftover.
    EXPECT_EQ(names_in(dir / "run").size(), 2);
  }
}

}  // namespace
}  // namespace belay::test
