#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "comm/comm.hpp"
#include "io/file_system.hpp"

namespace belay::detail {

/// A file in the Trace Event Format that all ranks append to. It is whole JSON after every append.
/// Calls that are not const are collective, and throw alike on all ranks.
class TraceFile {
 public:
  TraceFile(Comm comm, const std::filesystem::path& path, FileSystem& files);

  /// Each of the events begins with a comma.
  void append(std::string& events);
  [[nodiscard]] const Comm& comm() const { return comm_; }
  [[nodiscard]] std::uint64_t bytes() const { return end_; }

 private:
  Comm comm_;
  FileSystem* files_;
  std::filesystem::path path_;
  std::int64_t end_ = 0;  // Of the last event.
};

}  // namespace belay::detail
