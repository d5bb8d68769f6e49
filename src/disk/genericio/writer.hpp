#pragma once

#include "disk/checkpoint_file.hpp"

namespace belay::detail::gio {

/// Writes all of `source` as one GenericIO file under a temporary name, and then durably replaces
/// `path` with it. Needs no MPI.
void write(CheckpointFile& source, const std::filesystem::path& path, FileSystem& files,
           const ProgressCallback& progress);

}  // namespace belay::detail::gio
