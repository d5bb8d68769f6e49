#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "io/file_system.hpp"

namespace belay::test {

/// The real file system, with a hook before every operation and a memory of what is not synced.
/// Link belay_test_disk.
class FaultyFileSystem final : public detail::FileSystem {
 public:
  /// `scratch` is a folder that all ranks share, on the same file system as the files under test.
  /// Only kill_at and lose_unsynced need it.
  explicit FaultyFileSystem(Path scratch = {});
  ~FaultyFileSystem() override;

  /// Runs before each operation, on its thread, and may throw or wait. Operations are named as the
  /// functions are: "write", "sync_folder".
  std::function<void(std::string_view operation, const Path& path)> before;

  /// Operation number `k` from now, counted from 0, throws ErrorCode::io_failed.
  void fail_at(int k) { fail_at_ = count_ + k; }
  /// From operation `k` on, nothing has an effect, here or on any rank with the same scratch.
  void kill_at(int k) { kill_at_ = count_ + k; }
  /// Whether the failure or the kill has come about on this rank.
  [[nodiscard]] bool struck() const { return struck_; }
  [[nodiscard]] int operations() const { return count_; }
  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }

  /// As after a power cut, zeroes what this rank has written and not synced. With `names`, it also
  /// undoes unsynced creations and renames, while removals stay: the worst that could happen.
  void lose_unsynced(bool names);

  std::unique_ptr<detail::File> open(const Path& path, detail::OpenMode mode) override;
  std::unique_ptr<detail::File> open_through_mpi(const Path& path, detail::OpenMode mode,
                                                 MPI_Comm self,
                                                 const detail::Hints& hints) override;
  detail::FileStatus status(const Path& path) override;
  std::vector<std::string> list(const Path& folder) override;
  void make_folder(const Path& folder) override;
  void rename(const Path& from, const Path& to) override;
  bool link(const Path& from, const Path& to) override;
  void remove(const Path& path) override;
  void sync_folder(const Path& folder) override;
  std::map<std::string, Path> links_in(const Path& folder) override;
  void make_link(const Path& target, const Path& link) override;
  std::unique_ptr<detail::Claim> claim(const Path& file,
                                       const detail::ClaimOptions& options) override;

 private:
  class WatchedFile;
  struct UnsyncedData {
    std::unique_ptr<detail::File> file;  // Open, so that it follows renames.
    std::vector<std::pair<std::uint64_t, std::size_t>> ranges;
  };
  struct UnsyncedName {
    std::set<Path> folders;
    std::function<void()> undo;
  };

  void enter(std::string_view operation, const Path& path);
  void note_if_new(const Path& path);

  std::unique_ptr<detail::FileSystem> real_ = detail::make_posix_file_system();
  Path scratch_;
  std::atomic<int> count_ = 0;
  std::atomic<int> fail_at_ = -1;
  std::atomic<int> kill_at_ = -1;
  std::atomic<bool> struck_ = false;
  std::atomic<std::uint64_t> bytes_read_ = 0;
  std::mutex mutex_;
  std::map<Path, UnsyncedData> data_;
  std::vector<UnsyncedName> names_;
};

}  // namespace belay::test
