// Lets the library link while the disk layer is being written.

#include "disk/disk_store.hpp"

namespace belay::detail {

[[gnu::weak]] std::unique_ptr<FileSystem> make_posix_file_system() { return nullptr; }
[[gnu::weak]] std::unique_ptr<DiskStore> make_disk_store(const Comm&, const DiskOptions&,
                                                         const Log&, FileSystem&) {
  fail(ErrorCode::invalid_call, "there is no disk level");
}
[[gnu::weak]] std::vector<Candidate> find_checkpoints(const Comm&, const std::filesystem::path&,
                                                      FileSystem&, int) {
  fail(ErrorCode::invalid_call, "there is no disk level");
}
[[gnu::weak]] std::unique_ptr<SnapshotReader> open_checkpoint(const Comm&,
                                                              const std::filesystem::path&,
                                                              FileSystem&, int) {
  fail(ErrorCode::invalid_call, "there is no disk level");
}

}  // namespace belay::detail
