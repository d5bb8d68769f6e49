#pragma once

#include <fmt/core.h>
#include <fti.h>

#include "support/leaks.hpp"
#include "support/support.hpp"

namespace belay::test {

namespace fs = std::filesystem;

/// Collective. Whether `call` returns `expected`, and a rank prints `words`.
inline testing::AssertionResult says(std::string_view words, std::int64_t expected,
                                     const std::function<std::int64_t()>& call) {
  testing::internal::CaptureStderr();
  const std::int64_t result = call();
  const std::string message = testing::internal::GetCapturedStderr();
  int is_said = message.find(words) != std::string::npos ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &is_said, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  if (result == expected && is_said != 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "returned " << result << ", and said: " << message;
}
#define EXPECT_SAYS(call, result, words) EXPECT_TRUE(says(words, result, [&] { return call; }))

class Fti : public testing::Test {
 protected:
  void write_config(const std::string& text) const {
    if (rank() == 0) write_file(config, text);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  [[nodiscard]] std::string basic_keys(int node_size = 1) const {
    return fmt::format(
        "[basic]\nnode_size = {}\ngroup_size = 2\nckpt_dir = {}\nglbl_dir = {}\n"
        "verbosity = 3\n",
        node_size, (folder / "local").string(), (folder / "global").string());
  }
  [[nodiscard]] int init() const {
    const LeaksAllowed each_fti_comm_world_stays_valid;
    return FTI_Init(config.c_str(), MPI_COMM_WORLD);
  }
  void begin(const std::string& more_keys = "") const {
    write_config(basic_keys() + more_keys);
    EXPECT_EQ(init(), FTI_SCES);
  }
  /// With keep_last_ckpt.
  void relaunch() const {
    EXPECT_EQ(FTI_Finalize(), FTI_SCES);
    EXPECT_EQ(init(), FTI_SCES);
    EXPECT_EQ(FTI_Status(), 2);
  }
  [[nodiscard]] std::vector<fs::path> disk_files(const fs::path& below = "global") const {
    std::vector<fs::path> files;
    for (const fs::path& file : fs::recursive_directory_iterator(folder / below)) {
      if (file.filename().string().starts_with("step-")) files.push_back(file);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return files;
  }
  void TearDown() override { EXPECT_EQ(FTI_Finalize(), FTI_SCES); }

  TempDir folder;
  fs::path config = folder / "config.fti";
};

}  // namespace belay::test
