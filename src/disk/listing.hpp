#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "belay/error.hpp"
#include "belay/snapshot_info.hpp"
#include "disk/checkpoint_file.hpp"
#include "disk/file_system.hpp"

// What a checkpoint folder holds. Needs no MPI, changes nothing and reads no array data.

namespace belay::detail {

enum class EntryState {
  current,     ///< A restart may take it, unless it has a problem.
  failed,      ///< Kept for a post-mortem.
  superseded,  ///< Abandoned by a rollback, a restart or a fresh run.
  unfinished,  ///< Being written, or left by a job that died. Never opened.
};

struct FolderEntry {
  std::filesystem::path path{};
  EntryState state = EntryState::current;
  /// Why it cannot be opened. Then, and if it is unfinished, only what its name and size tell is
  /// known: info.step, storage.format and storage.bytes.
  std::optional<Error> problem{};
  SnapshotInfo info{};
  int ranks = 0;
  Storage storage{};
  int crashed_restores = 0;
};

/// One file, under any name.
FolderEntry inspect_file(const std::filesystem::path& file, FileSystem& files, int read_retries);

/// The current entries only, newest first.
std::vector<FolderEntry> list_current(const std::filesystem::path& folder, FileSystem& files,
                                      int read_retries);

/// All entries, in the order of EntryState and within each newest first.
std::vector<FolderEntry> list_folder(const std::filesystem::path& folder, FileSystem& files,
                                     int read_retries = 3);

}  // namespace belay::detail
