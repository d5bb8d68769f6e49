#pragma once

#include <bit>
#include <filesystem>
#include <span>

#include "base/manifest.hpp"
#include "belay/options.hpp"
#include "comm/comm.hpp"
#include "io/file_system.hpp"

namespace belay::detail {

/// Throws unless `path` can name a file in a folder that exists.
void validate_target(const std::filesystem::path& path, FileSystem& files);
/// Durably gives a complete file its name, and removes the subfiles of the one that had it.
void replace_checkpoint(const std::filesystem::path& partial, const std::filesystem::path& target,
                        FileSystem& files);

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
