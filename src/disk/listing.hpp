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

/// One file, under any name.
ListedCheckpoint inspect_file(const std::filesystem::path& file, FileSystem& files,
                              int read_retries);

/// The current entries only, newest first.
std::vector<ListedCheckpoint> list_current(const std::filesystem::path& folder, FileSystem& files,
                                           int read_retries);

/// All entries, in the order of CheckpointState and within each newest first.
std::vector<ListedCheckpoint> list_folder(const std::filesystem::path& folder, FileSystem& files,
                                          int read_retries = 3);

}  // namespace belay::detail
