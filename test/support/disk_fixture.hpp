#pragma once

#include <fmt/core.h>

#include <functional>

#include "support/protected_state.hpp"

namespace belay::test {

/// Collective. Runs `job` on the first `count` ranks, or on all if there are fewer.
inline void on_ranks(int count, const std::function<void(MPI_Comm comm, int size)>& job) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank() < count ? 0 : MPI_UNDEFINED, rank(), &comm);
  if (comm != MPI_COMM_NULL) {
    job(comm, std::min(count, ranks()));
    MPI_Comm_free(&comm);
  }
  if (!testing::Test::HasFailure()) MPI_Barrier(MPI_COMM_WORLD);
}

/// A folder for checkpoints, with each test run for both formats.
class OnDisk : public testing::TestWithParam<FileFormat> {
 protected:
  [[nodiscard]] Options options(Interval every, Interval memory_every = 1) const {
    return {.memory = {.every = memory_every},
            .disk = {.every = every, .directory = folder.path(), .format = GetParam()}};
  }
  [[nodiscard]] std::filesystem::path file(std::int64_t step, std::string_view prefix = "") const {
    return folder / fmt::format("{}step-{:08}.{}", prefix, step,
                                GetParam() == FileFormat::mpiio ? "belay" : "h5");
  }
  /// Collective. Changes the first stored byte of this value.
  static void damage(const std::filesystem::path& path, double value) {
    if (rank() == 0) {
      std::string bytes = read_file(path);
      bytes.at(bytes.find(std::string(reinterpret_cast<const char*>(&value), sizeof value))) ^= 1;
      write_file(path, bytes);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }

  TempDir folder;
};

inline const auto both_formats = testing::Values(FileFormat::mpiio, FileFormat::hdf5);

}  // namespace belay::test
