#pragma once

#include <functional>
#include <vector>

#include "comm/comm.hpp"
#include "disk/folder/listing.hpp"
#include "io/store.hpp"

namespace belay::detail {

/// Collective. Rank 0 runs `list`, and all ranks get its entries or its error.
std::vector<Candidate> share_candidates(const Comm& comm,
                                        const std::function<std::vector<ListedCheckpoint>()>& list);

/// Collective. The checkpoints of a folder, newest first and without failed states, or the one file
/// that is named, failed or not. Changes and claims nothing. A missing path is
/// ErrorCode::nothing_to_restore.
std::vector<Candidate> find_checkpoints(const Comm& comm,
                                        const std::filesystem::path& file_or_folder,
                                        FileSystem& files, int read_retries);

/// Collective. Tells the format from the content. The file system must outlive the reader.
std::unique_ptr<SnapshotReader> open_checkpoint(const Comm& comm, const std::filesystem::path& file,
                                                FileSystem& files, int read_retries);

}  // namespace belay::detail
