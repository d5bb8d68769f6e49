#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ostream>

#include "support/collective_counter.hpp"
#include "support/protected_state.hpp"

namespace {

std::atomic<std::uint64_t> heap_allocations = 0;

}  // namespace

void* operator new(std::size_t bytes) {
  ++heap_allocations;
  if (void* memory = std::malloc(bytes + 1)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return std::malloc(bytes + 1);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace belay::test {
namespace {

long page_faults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

TEST(SteadyState, AllocatesNothingAndTouchesNoNewPage) {
  constexpr std::uint64_t rows = 300'000;
  ProtectedState run({.memory = {.depth = 3, .threads = 2}}, {.huge_pages = false});
  const ArrayOptions cells{.layout = "a layout with a long name", .checks = finite};
  run.ramp("copied, with a long name", rows, 0, cells);
  const auto shared = run.ramp("shared", rows, 0,
                               {.layout = cells.layout, .flags = by_reference, .checks = finite});
  const auto next = run.ramp("next", rows, 0, scratch);
  double time = 0;
  run.state.bind("the simulated time, at length", time);
  run.state.bind_stream("log", [](std::ostream& out) { out << 12345; }, [](std::istream&) {});
  run.service.track_time("the simulated time, at length");
  run.service.add_check("a check with a long name", [] { return true; });
  run.service.conserve("a sum with a long name", [&](ExactSum& sum) { sum.add(1.0); });
  run.service.start();
  const auto take_steps = [&](int count) {
    bool fell = false;
    for (int step = 0; step < count; ++step) {
      std::ranges::fill(next.overwrite(rows - (step % 7)), 0);
      std::ranges::fill(next.overwrite(rows), ++time);
      run.state.swap(shared, next);
      fell = run.service.finish_step() || fell;
    }
    return fell;
  };
  ASSERT_FALSE(take_steps(12));

  const auto pool_before = run.state.memory_report().pool.allocations;
  const auto faults_before = page_faults();
  const std::uint64_t heap_before = heap_allocations;
  const bool fell = take_steps(20);
  EXPECT_EQ(heap_allocations - heap_before, 0U);
  // One fresh array would be 586 pages. MPI's rings and the sanitizers touch a few of their own.
  EXPECT_LT(page_faults() - faults_before, 200);
  EXPECT_EQ(run.state.memory_report().pool.allocations, pool_before);
  EXPECT_FALSE(fell);
}

TEST(SteadyState, AStepCostsOneCollectiveHoweverManyArrays) {
  ProtectedState run;
  for (int array = 0; array < 2000; ++array)
    run.ramp(std::to_string(array), 3, 0, {.checks = finite});
  run.service.start();
  const std::uint64_t before = collectives();
  ASSERT_FALSE(run.service.finish_step());
  EXPECT_EQ(collectives() - before, 1U);
}

TEST(SteadyState, TuningStopsAndTheTraceRideOnThatCollective) {
  const TempDir folder;
  ProtectedState run(
      {.memory = {.every = automatic},
       .disk = {.directory = folder / "disk"},
       .stop = {.signals = {SIGUSR1}, .file = folder / "stop", .wall_time = Seconds(1e6)},
       .trace = {.file = folder / "trace.json"}});
  run.ramp("a", 3, 0);
  run.service.start();
  const std::uint64_t before = collectives();
  for (int step = 0; step < 100; ++step) ASSERT_FALSE(run.service.finish_step());
  EXPECT_EQ(collectives() - before, 100U);
  EXPECT_GT(run.service.statistics()[Level::memory].saves, 1U);
}

}  // namespace
}  // namespace belay::test
