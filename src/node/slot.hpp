#pragma once

#include <atomic>
#include <deque>
#include <filesystem>
#include <string>

#include "comm/comm.hpp"
#include "node/part_writer.hpp"
#include "node/placement.hpp"

namespace belay::detail {

/// What stays the same for this rank throughout a launch.
struct NodeSetting {
  Comm comm;
  FileSystem& files;
  std::filesystem::path folder;  ///< Of this run, on this node.
  std::string identity;
  Placement placement;
  std::uint64_t buffer_bytes;
  bool in_memory;  ///< On all nodes.

  /// Of this rank's parts: 0 is its image, and the rest follow its duties.
  [[nodiscard]] int parts() const { return 1 + static_cast<int>(placement.duties.size()); }
  [[nodiscard]] std::filesystem::path path_of(int slot, int number) const {
    return folder / PartName{slot, comm.rank(), number}.text();
  }
  [[nodiscard]] PartHeader header_for(const SlotCopy& copy, int number) const {
    return {.copy = copy, .rank = comm.rank(), .number = number, .identity = identity};
  }
};

/// This rank's files of one slot.
struct Slot {
  Slot(const NodeSetting& setting, int slot) {
    for (int number = 0; number < setting.parts(); ++number) {
      parts.emplace_back(setting.files, setting.path_of(slot, number));
    }
  }

  [[nodiscard]] PartWriter& image() { return parts.front(); }
  [[nodiscard]] PartWriter& parity(std::size_t duty) { return parts[duty + 1]; }

  std::deque<PartWriter> parts;
  std::uint64_t writes = 0;
};

}  // namespace belay::detail
