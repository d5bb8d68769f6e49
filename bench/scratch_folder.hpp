#pragma once

#include <mpi.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "harness.hpp"

namespace belay::bench {

/// A new folder that all ranks share, removed with what it holds.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent) {
    std::string name = parent / "belay-bench-XXXXXX";
    require(rank() != 0 || mkdtemp(name.data()) != nullptr, "cannot make a folder to write in");
    MPI_Bcast(name.data(), static_cast<int>(name.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    if (rank() == 0) std::filesystem::remove_all(path_, ignored);
  }

  static ScratchFolder on_disk() { return under("BELAY_BENCH_DIR", "."); }
  static ScratchFolder on_node() { return under("BELAY_BENCH_NODE_DIR", "/dev/shm"); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  static ScratchFolder under(const char* variable, const char* otherwise) {
    const char* parent = std::getenv(variable);
    return ScratchFolder(parent != nullptr ? parent : otherwise);
  }

  std::filesystem::path path_;
};

}  // namespace belay::bench
