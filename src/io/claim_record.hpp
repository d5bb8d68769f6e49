#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace belay::detail {

/// What a claim's file says of its owner.
struct ClaimRecord {
  std::string host;
  std::int64_t pid = 0;
  std::string job;  ///< Of the batch system.
  std::string launch;
  std::string boot;  ///< Of the host's kernel.
  std::string pid_namespace;
  std::uint64_t started = 0;  ///< Tells the process from a later one with its pid.
  /// These tell the file from a copy, and its folder from another that has a link to it.
  std::uint64_t device = 0, inode = 0, folder_inode = 0;
  bool is_locked = false;    ///< With a lock that was seen to exclude others on that host.
  std::int64_t renewed = 0;  ///< In milliseconds since 1970, by the owner's clock.

  /// Without the facts of the file.
  static ClaimRecord of_this_process();
  /// Nothing for a file of release 0.1, one that is being made, or one on a full disk.
  static std::optional<ClaimRecord> parse(const std::string& text);
  [[nodiscard]] std::string text() const;
  /// For a message.
  [[nodiscard]] std::string owner() const;
};

std::int64_t milliseconds_since_1970();

}  // namespace belay::detail
