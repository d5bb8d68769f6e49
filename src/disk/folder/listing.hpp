#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "belay/error.hpp"
#include "belay/snapshot_info.hpp"
#include "disk/checkpoint_file.hpp"
#include "disk/folder/names.hpp"
#include "io/file_system.hpp"

// What a checkpoint folder holds. Needs no MPI, changes nothing and reads no array data.

namespace belay::detail {

/// `name` in that folder, with a number if it is taken.
std::filesystem::path free_name(const std::filesystem::path& folder, CheckpointName name,
                                FileSystem& files);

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
