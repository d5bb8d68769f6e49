#pragma once

#include <memory>

#include "base/fail.hpp"
#include "disk/native/layout.hpp"

namespace belay::detail {

/// What a format gives CheckpointFile, which has checked the arguments and names the file and the
/// array in any error.
class StoredFile {
 public:
  virtual ~StoredFile() = default;

  /// All that another process needs to open the same file without reading it.
  [[nodiscard]] virtual std::string head() const = 0;
  [[nodiscard]] virtual const Catalog& catalog() const = 0;
  [[nodiscard]] virtual const StorageInfo& storage() const = 0;

  /// Not for replicated data.
  [[nodiscard]] virtual RowRange written_rows(std::size_t array, int writer) = 0;
  [[nodiscard]] virtual std::uint64_t stored_bytes(std::size_t array) = 0;
  /// Verified, in the file's byte order, and not empty.
  virtual void read(std::size_t array, std::uint64_t offset, std::span<std::byte> bytes) = 0;
  virtual void check_subfiles() = 0;
  virtual void accept_edits(
      EditHandler /*on_edit*/) {  // NOLINT(performance-unnecessary-value-param)
    fail(ErrorCode::invalid_argument,
         "only an HDF5 checkpoint can have been edited; in this one, a change is damage");
  }
  [[nodiscard]] virtual std::vector<CheckpointDamage> verify(const ProgressCallback& progress,
                                                             std::size_t most) = 0;
};

/// Tells the format by the content. Reads the head unless it is given.
std::unique_ptr<StoredFile> open_stored_file(const std::filesystem::path& path, FileSystem& files,
                                             int retries, const std::string* head);

}  // namespace belay::detail
