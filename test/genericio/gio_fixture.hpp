#pragma once

#include <mpi.h>

#include "belay/inspect.hpp"
#include "genericio/gio_sample.hpp"
#include "support/support.hpp"

namespace belay::test {

inline std::string bytes_of_array(CheckpointReader& file, std::size_t array) {
  std::string bytes(file.bytes(array), '\0');
  file.read(array, 0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

/// The columns must be in the order of their names.
inline void expect_gio_values(const std::filesystem::path& path,
                              const std::vector<GioColumn>& columns, std::uint64_t rows) {
  CheckpointReader file(path);
  ASSERT_EQ(file.contents().arrays.size(), columns.size());
  for (std::size_t at = 0; at < columns.size(); ++at) {
    EXPECT_EQ(file.contents().arrays[at].name, columns[at].name);
    EXPECT_TRUE(bytes_of_array(file, at) == gio_values(columns[at], 0, rows)) << columns[at].name;
  }
  EXPECT_TRUE(file.verify().empty());
}

class GenericIo : public testing::Test {
 protected:
  /// Collective.
  void share(const GioSample& sample) const {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank() == 0) sample.write(path);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  [[nodiscard]] std::filesystem::path converted(const std::filesystem::path& from,
                                                FileFormat format) const {
    auto to = folder / ("as-" + std::to_string(static_cast<int>(format)));
    convert_checkpoint(from, to, {.format = format});
    return to;
  }

  TempDir folder;
  std::filesystem::path path = folder / "particles";
};

/// For what needs no communicator.
class GenericIoAlone : public GenericIo {
 protected:
  void SetUp() override {
    if (ranks() > 1) GTEST_SKIP() << "it runs on one rank";
  }
};

}  // namespace belay::test
