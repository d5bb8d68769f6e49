// Fails, or dies at, each file operation of each rank in turn. The quick suite takes a sample.

#include <cstdlib>

#include "node_job.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;
using detail::attempt;

// Odd, because every other trial is in the background.
const int stride = std::getenv("BELAY_TEST_THOROUGH") != nullptr ? 1 : 7;

enum class Fault { fail, kill };

struct Scene {
  std::function<void(const Options&)> prepare;  // In a launch before.
  std::function<void(NodeJob&)> work;
  int before;  // What a relaunch may find if the work was cut short,
  int after;   // and must find if it was not.
  std::function<void(NodeJob&)> lead_in = [](NodeJob&) {};  // In this launch, before the faults.
};

std::size_t small(int rank) { return block + (1000 * rank); }

// Returns whether the fault came about.
bool try_fault(const Scene& scene, Fault fault, int victim, int operation) {
  SCOPED_TRACE(fmt::format("operation {} of rank {}", operation, victim));
  const RamDir folder;
  Options options = node_options(folder / "nodes", {2, 1});
  options.node.background = operation % 2 == 0;
  scene.prepare(options);
  bool struck = false;
  std::optional<Error> error;
  {
    NodeJob job(options, MPI_COMM_WORLD, folder.path());
    job.bytes_of = small;
    scene.lead_in(job);
    if (rank() == victim && fault == Fault::fail) job.files.fail_at(operation);
    if (rank() == victim && fault == Fault::kill) job.files.kill_at(operation);
    error = attempt([&] { scene.work(job); });
    const std::string message = error ? error->what() : "";
    EXPECT_EQ(job.comm.broadcast(message, 0), message);
    struck = job.comm.any(job.files.struck());
    EXPECT_TRUE(struck || !error) << message;
  }
  NodeJob next(options);
  next.bytes_of = small;
  const int step = next.resume();
  EXPECT_TRUE(step == scene.after || (error && step == scene.before)) << step << next.why;
  if (step == found_nothing) next.begin();
  next.save(9);
  next.close(true);
  on_first([&] { EXPECT_TRUE(fs::is_empty(folder / "nodes")); });
  return struck;
}

void sweep(const Scene& scene) {
  // Rank 0 also leads the job; the ranks between do what the last one does.
  for (const auto& [fault, victim] : {std::pair{Fault::kill, ranks() - 1}, {Fault::fail, 0}}) {
    int operation = ranks() % stride;
    const auto is_failing = [] {
      return detail::Comm(MPI_COMM_WORLD).any(testing::Test::HasFailure());
    };
    while (try_fault(scene, fault, victim, operation) && !is_failing()) operation += stride;
    EXPECT_GT(operation, 10);
  }
}

void save_steps(const Options& options, int count) {
  NodeJob job(options);
  job.bytes_of = small;
  job.begin();
  for (int step = 1; step <= count; ++step) job.save(step);
}

TEST(NodeSweep, TheFirstSave) {
  const auto work = [](NodeJob& job) {
    job.begin();
    job.save(1);
  };
  sweep({[](const Options&) {}, work, found_nothing, 1});
}

TEST(NodeSweep, ASaveIntoAUsedSlot) {
  sweep({[](const Options& options) { save_steps(options, 2); }, [](NodeJob& job) { job.save(3); },
         2, 3});
}

TEST(NodeSweep, ARepair) {
  const auto prepare = [](const Options& options) {
    save_steps(options, 2);
    on_first([&] { lose_node(options.node.directory, 1); });
  };
  const auto work = [](NodeJob& job) {
    const detail::Candidate newest = job.store->candidates().at(0);
    if (newest.problem) throw Error(*newest.problem);
    job.expect_holds(newest, *job.state(newest.info.step));
  };
  sweep({prepare, work, 2, 2});
}

TEST(NodeSweep, AFreshStartOverAnOldRun) {
  sweep({[](const Options& options) { save_steps(options, 2); }, [](NodeJob& job) { job.begin(); },
         2, found_nothing});
}

TEST(NodeSweep, TheRemovalAtCompletion) {
  const auto lead_in = [](NodeJob& job) {
    job.begin();
    job.save(1);
    job.save(2);
  };
  sweep({[](const Options&) {}, [](NodeJob& job) { job.close(true); }, 2, found_nothing, lead_in});
}

}  // namespace
}  // namespace belay::test
