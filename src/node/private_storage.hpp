#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "io/posix_file.hpp"

// What FileSystem does not cover: owners, permissions, links and mappings. All calls are local.

namespace belay::detail {

/// Where node copies go if the user names no folder.
std::filesystem::path default_node_root();

/// Makes what is missing of this absolute path. Throws if it leads through another user's link, or
/// to a folder in which anyone may replace what we put there.
void make_node_root(const std::filesystem::path& root);
/// Makes it with mode 0700. If it exists, it must be this user's and no link, and gets that mode.
void make_private_folder(const std::filesystem::path& folder);
/// Whether it is this user's, and a folder or regular file itself rather than a link to one.
bool is_own_folder(const std::filesystem::path& path);
bool is_own_file(const std::filesystem::path& path);
/// Whether someone has made a hard link to this file, whose bytes must then stay as they are.
bool has_other_names(const std::filesystem::path& path);

/// A regular file with mode 0600, made if it is missing or has other names.
class PrivateFile {
 public:
  explicit PrivateFile(std::filesystem::path path);
  PrivateFile(const PrivateFile&) = delete;
  PrivateFile& operator=(const PrivateFile&) = delete;
  ~PrivateFile();

  /// Whether its path still leads to it, and it has this size.
  [[nodiscard]] bool is_in_place(std::uint64_t bytes) const;
  /// Its first `bytes`, which must be reserved. Null unless the file lives in RAM: elsewhere a
  /// mapping turns a failing or copy-on-write device into SIGBUS.
  [[nodiscard]] std::byte* map(std::uint64_t bytes);

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  bool in_memory_ = false;
  void* mapping_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t populated_ = 0;
};

}  // namespace belay::detail
