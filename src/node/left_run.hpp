#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "base/log.hpp"
#include "comm/comm.hpp"
#include "io/claim.hpp"
#include "node/part_reader.hpp"

namespace belay::detail {

/// The node copies that a job has left, as any number of processes on its hosts find them.
struct LeftRun {
  /// Collective. Claims the run's folders under `root`. `name` is that of one of them; without it,
  /// the run is the only one there, or else the one that saves to `disk_folder`.
  LeftRun(const Comm& comm, const std::filesystem::path& root, const std::string& name,
          const std::filesystem::path& disk_folder, const Log& log, FileSystem& files);

  std::vector<FoundPart> parts;  ///< In the folders that this process has claimed.
  std::vector<SlotCopy> copies;  ///< Committed, and newest first. Never empty.

 private:
  std::vector<std::unique_ptr<Claim>> claims_;
};

}  // namespace belay::detail
