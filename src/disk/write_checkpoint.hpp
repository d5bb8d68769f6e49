#pragma once

#include <bit>
#include <filesystem>
#include <span>

#include "base/comm.hpp"
#include "base/manifest.hpp"
#include "belay/options.hpp"
#include "disk/file_system.hpp"

namespace belay::detail {

/// Collective and synchronous. Writes one checkpoint under a temporary name, and then durably
/// replaces `path` with it. The format is that of `options`, whose folder and retention are unused.
void write_checkpoint(const Comm& comm, const SnapshotView& view, const std::filesystem::path& path,
                      const DiskOptions& options, FileSystem& files);

/// The same, where each rank stands for one or more writers in a row, so that one rank can keep the
/// partition of a file that it converts. Replicated data and attributes come from the very first.
/// `byte_order` is the one that the views' data is in.
void write_checkpoint(const Comm& comm, std::span<const SnapshotView* const> writers,
                      const std::filesystem::path& path, const DiskOptions& options,
                      FileSystem& files, std::endian byte_order = std::endian::native);

}  // namespace belay::detail
