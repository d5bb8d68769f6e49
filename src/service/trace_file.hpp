#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/comm.hpp"
#include "disk/file_system.hpp"

namespace belay::detail {

/// A file in the Trace Event Format that all ranks append to. It is whole JSON after every call.
/// Calls that are not const are collective, and throw alike on all ranks.
class TraceFile {
 public:
  TraceFile(const Comm& comm, const std::filesystem::path& path, FileSystem& files);

  /// Each of the events begins with a comma.
  void append(std::string& events);
  [[nodiscard]] std::uint64_t bytes() const { return end_; }

 private:
  Comm comm_;
  std::filesystem::path path_;
  std::int64_t end_;  // Of the last event.
};

}  // namespace belay::detail
