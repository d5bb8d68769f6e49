#include "disk/write_checkpoint.hpp"

#include <algorithm>
#include <array>

#include "belay/limits.hpp"
#include "disk/checkpoint_write.hpp"
#include "disk/folder/files.hpp"
#include "disk/folder/listing.hpp"
#include "disk/folder/names.hpp"
#include "io/mpi_file.hpp"

namespace belay::detail {
namespace {

void replace_target(const Draft& draft) {
  replace_checkpoint(draft.partial, draft.order.target, draft.order.files);
}

void validate(const Comm& comm, std::span<const SnapshotView* const> writers,
              const std::filesystem::path& path, FileSystem& files) {
  if (writers.empty() || writers.size() > static_cast<std::size_t>(limits::ranks / comm.size())) {
    fail(ErrorCode::invalid_argument, "a rank cannot stand for {} writers", writers.size());
  }
  if (comm.rank() == 0) validate_target(path, files);
}

}  // namespace

void validate_target(const std::filesystem::path& path, FileSystem& files) {
  const FileStatus target = files.status(path);
  if (!path.has_filename() || (target.exists() && target.kind != FileStatus::Kind::file)) {
    fail(ErrorCode::invalid_argument, {.path = path}, "it is not the name of a regular file");
  }
  if (files.status(folder_of(path)).kind != FileStatus::Kind::folder) {
    fail(ErrorCode::io_failed, {.path = path}, "its folder does not exist");
  }
}

void replace_checkpoint(const std::filesystem::path& partial, const std::filesystem::path& target,
                        FileSystem& files) {
  std::string old_subfiles;
  // The subfiles of a linked file are not ours.
  if (const FileStatus status = files.status(target);
      status.exists() && !status.is_link && status.names == 1) {
    old_subfiles = inspect_file(target, files, 0).storage.subfile_folder;
  }
  files.rename(partial, target);
  files.sync_folder(folder_of(target));
  if (owns_subfiles(target, old_subfiles)) remove_subfiles(folder_of(target) / old_subfiles, files);
}

void write_checkpoint(const Comm& comm, const SnapshotView& view, const std::filesystem::path& path,
                      const DiskOptions& options, FileSystem& files) {
  write_checkpoint(comm, std::array{&view}, path, options, files);
}

void write_checkpoint(const Comm& comm, std::span<const SnapshotView* const> writers,
                      const std::filesystem::path& path, const DiskOptions& options,
                      FileSystem& files, std::endian byte_order) {
  const std::int64_t most_writers = comm.max(std::ssize(writers));
  comm.agree([&] {
    validate_write_options(options);
    validate(comm, writers, path, files);
    if (writers.size() != static_cast<std::size_t>(most_writers)) {
      fail(ErrorCode::ranks_disagree, "all ranks must stand for as many writers");
    }
  });
  const SelfComm self;
  const std::int64_t node = node_key(comm, options);
  write_now(comm, [&](SaveFlags& flags) {
    return WriteOrder{.views = {writers.begin(), writers.end()},
                      .target = path,
                      .options = options,
                      .files = files,
                      .flags = flags,
                      .self = self.comm().handle(),
                      .node = node,
                      .byte_order = byte_order,
                      .publish = replace_target};
  });
}

}  // namespace belay::detail
