#pragma once

#include "belay/inspect.hpp"
#include "service/simulated_job.hpp"
#include "support/disk_fixture.hpp"

namespace belay::test {

/// For tests in which several parts of the service meet.
class Seams : public testing::Test {
 protected:
  Options on_disk(Interval every) {
    return {.disk = {.every = every, .directory = folder / "disk"}};
  }
  Options on_both(Interval every) {
    Options options = on_disk(every);
    options.node = {.every = every, .directory = folder / "node"};
    return options;
  }
  std::vector<std::int64_t> steps_that_are(CheckpointState state) {
    MPI_Barrier(MPI_COMM_WORLD);
    std::vector<std::int64_t> steps;
    for (const ListedCheckpoint& file : list_checkpoints(folder / "disk")) {
      if (file.state == state) steps.push_back(file.info.step);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return steps;
  }

  TempDir folder;
};

using Steps = std::vector<std::int64_t>;

}  // namespace belay::test
