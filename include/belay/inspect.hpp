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

#include "belay/checkpoint.hpp"
#include "belay/error.hpp"
#include "belay/export.hpp"
#include "belay/options.hpp"

// Checkpoints from outside a run, for tools and post-processing. All calls are local, and only
// convert_checkpoint needs MPI to be running. Not part of belay.hpp.

namespace belay {

/// How a checkpoint is stored.
struct StorageInfo {
  FileFormat format = FileFormat::mpiio;
  /// As asked for. HDF5 uses deflate for both, and lz4 stands for any Blosc block of GenericIO.
  Compression compression = Compression::none;
  std::endian byte_order = std::endian::native;
  int subfiles = 0;              ///< Or the partitions of a GenericIO set.
  std::string subfile_folder{};  ///< Its name, if there are subfiles.
  std::uint64_t bytes = 0;       ///< With its subfiles.
  std::uint64_t number = 0;      ///< Its place among the checkpoints of its run, from 1; or 0.
  bool permanent = false;        ///< Retention never removes it.
};

struct CheckpointDamage {
  std::string array{};          ///< Empty if no one array is hit.
  std::optional<int> writer{};  ///< The rank that wrote the damaged part.
  /// Of the damaged block, in the bytes of the whole array.
  std::optional<std::uint64_t> offset{};
  std::string cause{};  ///< Names the writer and the offset too.
};

/// Told the bytes of array data done so far, and their total. If it throws, so does the call.
using ProgressCallback = std::function<void(std::uint64_t done, std::uint64_t total)>;

/// Elements that follow each other in an array, in a patch or in a field's domain.
struct Stretch {
  /// The patch's key, or the number of a component that is not interleaved. Otherwise 0.
  std::uint64_t part = 0;
  /// Of the first element within that part. For a field it counts cells, row by row.
  std::uint64_t place = 0;
  std::span<const std::byte> bytes{};  ///< Good until the next stretch. Empty after the last.
};

/// A checkpoint of any format, open until it is destroyed. A read that throws leaves nothing of use
/// in its destination.
///
/// All that it returns is verified and in this machine's byte order, and its memory grows only with
/// the number of patches or boxes. An array is given by its place in Contents::arrays.
class BELAY_API CheckpointReader {
 public:
  /// A folder stands for its newest checkpoint.
  explicit CheckpointReader(const std::filesystem::path& file);
  CheckpointReader(CheckpointReader&&) noexcept;
  CheckpointReader& operator=(CheckpointReader&&) noexcept;
  ~CheckpointReader();

  [[nodiscard]] const std::filesystem::path& path() const;
  [[nodiscard]] const Contents& contents() const;
  [[nodiscard]] const StorageInfo& storage() const;
  /// Of the whole array.
  [[nodiscard]] std::uint64_t bytes(std::size_t array) const;
  /// What the array takes in the file.
  [[nodiscard]] std::uint64_t stored_bytes(std::size_t array);

  /// Any range of the bytes of the whole array.
  void read(std::size_t array, std::uint64_t offset, std::span<std::byte> destination);
  /// Returns a function that gives the array stretch by stretch, in an order that does not depend
  /// on who held what: patches by key, and a field by position. A table comes as a single writer
  /// would have stored it. The function must not outlive the reader.
  [[nodiscard]] std::function<Stretch()> in_order(std::size_t array);
  /// All of them, in that order.
  [[nodiscard]] std::vector<PatchInfo> patches(std::string_view name);
  [[nodiscard]] std::vector<BoxInfo> boxes(std::string_view field);
  /// `destination` has the size of the patch.
  void read_patch(std::string_view name, std::uint64_t key, std::span<std::byte> destination);
  /// Any box within the domain, from only the blocks that hold it. `destination` is laid out like a
  /// FieldBox without ghost cells, with all components or with just this one. Returns how many of
  /// its cells were not saved, and leaves those as they are.
  [[nodiscard]] std::uint64_t read_box(std::string_view field, const BoxInfo& box,
                                       std::span<std::byte> destination,
                                       std::optional<std::size_t> component = {});
  /// Computed from the data, as StoredArray::md5 defines it.
  [[nodiscard]] std::string compute_md5(std::size_t array, const ProgressCallback& progress = {});
  /// Checks every byte of a .belay file, all that belay reads of an HDF5 file, and every CRC of a
  /// GenericIO file. Returns the first hundred damaged places.
  [[nodiscard]] std::vector<CheckpointDamage> verify(const ProgressCallback& progress = {});

 private:
  struct Open;
  [[nodiscard]] Open& open(std::optional<std::size_t> array = {}) const;
  std::unique_ptr<Open> open_;
};

enum class CheckpointState {
  current,     ///< A restart may take it, unless it has a problem.
  failed,      ///< Kept for a post-mortem.
  superseded,  ///< Abandoned by a rollback, a restart or a fresh run.
  unfinished,  ///< Being written, or left by a job that died. Never opened.
};

struct ListedCheckpoint {
  std::filesystem::path path{};
  CheckpointState state = CheckpointState::current;
  /// Why it cannot be opened. Then, and if it is unfinished, only what its name and size tell is
  /// known: info.step, storage.format and storage.bytes.
  std::optional<Error> problem{};
  SnapshotInfo info{};
  int ranks = 0;
  StorageInfo storage{};
  int crashed_restores = 0;  ///< Restores of it that began and never ended.
};

/// The checkpoints of a folder, in the order of CheckpointState and then newest first, or the one
/// file that is named. Reads no array data.
BELAY_API std::vector<ListedCheckpoint> list_checkpoints(const std::filesystem::path& path);

/// Writes a checkpoint again with the format, compression, md5 and subfiles of `options`, keeping
/// its identity and its writers' partition. `to` is replaced only once the new file is durable.
/// GenericIO takes none of the last three, and its arrays must be replicated or all cut alike.
BELAY_API void convert_checkpoint(const std::filesystem::path& from,
                                  const std::filesystem::path& to, const DiskOptions& options,
                                  const ProgressCallback& progress = {});

/// The same for an HDF5 checkpoint whose values were changed on purpose, to a .belay or HDF5 file.
/// Returns the stretches that had changed. If there are any, the new file has the next id, names
/// the arrays in its attribute `edited`, and has no reference values of conserved sums.
BELAY_API std::vector<CheckpointDamage> convert_edited_checkpoint(
    const std::filesystem::path& from, const std::filesystem::path& to, const DiskOptions& options,
    const ProgressCallback& progress = {});

}  // namespace belay
