#include <sys/resource.h>

#include <fmt/core.h>

#include "support/disk_fixture.hpp"

namespace belay::test {
namespace {

class FullNode : public OnDisk {};
INSTANTIATE_TEST_SUITE_P(, FullNode, both_formats);

// Half is an array, and half a field with ghost cells, which is resumed in another cut.
TEST_P(FullNode, AGibibyteIsSavedAndResumedInLittleMore) {
  constexpr std::int64_t gibibyte = 1L << 30;
  std::vector<double> array(gibibyte / 16, 1);
  std::vector<double> grid(gibibyte / 16, 2);
  for (const std::int64_t slabs : {1, 2}) {
    Registry state;
    state.bind("array", array, {.checks = finite});
    state.bind_field<double>("grid", {.domain = {256, 510, 510}}, [&](FieldBoxes<double>& boxes) {
      for (std::int64_t first = 0; first < 256; first += 256 / slabs)
        boxes.add(box(&grid[first * 512 * 512], {first, 0, 0}, {256 / slabs, 510, 510}, {0, 1, 1}));
    });
    Options how = options(1, never);
    how.disk.background = false;
    Service service(MPI_COMM_WORLD, state, how);
    EXPECT_EQ(service.resume().has_value(), slabs == 2);
    service.close();
    EXPECT_EQ(std::exchange(array.back(), 0), 1);
    EXPECT_EQ(std::exchange(grid[grid.size() - 514], 0), 2);
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const double peak = 1024.0 * usage.ru_maxrss / gibibyte;
  fmt::print("the peak was {:.3f} GiB\n", peak);
  EXPECT_LE(peak, 1.15);
}

}  // namespace
}  // namespace belay::test
