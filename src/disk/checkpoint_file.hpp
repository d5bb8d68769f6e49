#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/patch_format.hpp"
#include "belay/inspect.hpp"
#include "io/file_system.hpp"
#include "io/store.hpp"

namespace belay::detail {

class StoredFile;

/// Told of each block of an array that does not match its checksum.
using EditHandler =
    std::function<void(std::size_t array, std::uint64_t offset, std::uint64_t length)>;

/// A checkpoint of any format, read without MPI and by one thread at a time. All that it returns
/// is verified and in this machine's byte order. Its memory does not grow with the data.
class CheckpointFile {
 public:
  /// Reads the header and the catalog. Throws unknown_format, too_new, damaged or io_failed.
  CheckpointFile(const std::filesystem::path& path, FileSystem& files, int read_retries = 3);
  /// Reads nothing yet: `head` comes from another process that has the same file open.
  CheckpointFile(const std::filesystem::path& path, FileSystem& files, int read_retries,
                 const std::string& head);
  CheckpointFile(CheckpointFile&&) noexcept;
  CheckpointFile& operator=(CheckpointFile&&) noexcept;
  ~CheckpointFile();

  [[nodiscard]] std::string head() const;
  [[nodiscard]] const std::filesystem::path& path() const;
  [[nodiscard]] const Contents& contents() const;
  [[nodiscard]] const SpecPtr& spec(std::size_t array) const;
  [[nodiscard]] const StorageInfo& storage() const;

  /// The rows that one writer held. All rows, for replicated data.
  [[nodiscard]] RowRange written_rows(std::size_t array, int writer);
  /// What the array's data takes in the file.
  [[nodiscard]] std::uint64_t stored_bytes(std::size_t array);

  void read(std::size_t array, RowRange rows, std::byte* destination);
  /// Any range of the bytes of the whole array.
  void read_bytes(std::size_t array, std::uint64_t offset, std::span<std::byte> destination);
  /// What a registry would have. Throws ErrorCode::damaged if keyed arrays do not pair up.
  [[nodiscard]] const std::vector<StoredName>& names();
  /// Of all writers.
  [[nodiscard]] PatchTable read_table(const StoredName& name);
  /// Computed from the data, as StoredArray::md5 defines it.
  [[nodiscard]] std::string compute_md5(std::size_t array, const ProgressCallback& progress = {});

  /// From now on, changed values are read as they are. Throws unless it is an HDF5 file.
  void accept_edits(EditHandler on_edit);
  /// Throws if a subfile is missing or has the wrong size. Reads no data.
  void check_subfiles();

  /// As CheckpointReader::verify, with up to `most` damaged places.
  [[nodiscard]] std::vector<CheckpointDamage> verify(const ProgressCallback& progress = {},
                                                     std::size_t most = 100);

 private:
  std::filesystem::path path_;
  std::unique_ptr<StoredFile> file_;
  std::optional<std::vector<StoredName>> names_;
};

/// Calls `progress`, which must outlive the result, as one of the application's functions.
ProgressCallback as_application(const ProgressCallback& progress);

}  // namespace belay::detail
