#pragma once

#include <mpi.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "belay/array_options.hpp"
#include "belay/element_type.hpp"
#include "belay/export.hpp"
#include "belay/fields.hpp"
#include "belay/registry.hpp"
#include "belay/snapshot_info.hpp"

namespace belay {

namespace detail {
class OpenCheckpoint;
}

/// An array or a stream as a checkpoint holds it. Patches are two arrays with the flag `keyed`:
/// NAME/data with their elements, and NAME/table with the key, offset and shape of each. So is a
/// field, which may have a third, NAME/grid: see docs/formats.md.
struct StoredArray {
  std::string name{};
  ElementType type{};
  ArrayOptions options{};
  bool is_stream = false;  ///< Then its rows are bytes.
  /// Of all ranks together, one after another. For replicated data, of the one copy.
  std::uint64_t rows = 0;
  /// In hexadecimal, of the little-endian bytes in the order of CheckpointReader::in_order. Empty
  /// if none is stored.
  std::string md5{};
  /// For the arrays of a field. Its flags and attributes are in `options`.
  std::optional<FieldOptions> field{};
};

/// What a checkpoint holds.
struct Contents {
  SnapshotInfo info{};
  int ranks = 1;  ///< That wrote it.
  std::uint32_t schema_version = 0;
  /// The state that a run gave up on, kept for a post-mortem. It is never resumed.
  bool failed = false;
  Attributes attributes{};
  std::map<std::string, double> conserved{};  ///< The reference value of each conserved sum.
  std::vector<StoredArray> arrays{};          ///< In the order of their names.
  std::vector<int> process_grid{};  ///< Of the writers, if their communicator was Cartesian.
};

/// What a restore does where the checkpoint and the registry differ. Refusing reports every such
/// array by name, as ErrorCode::schema_mismatch, and changes nothing.
struct RestoreOptions {
  enum class Missing { refuse, keep };
  enum class Extra { refuse, skip, adopt };
  enum class Retyped { refuse, skip, convert };
  enum class RankLocal { refuse, skip };
  enum class Unsaved { refuse, keep };
  enum class Reshaped { refuse, allow };

  /// Restore just these, or all if empty. A name that ends in a slash stands for its group.
  std::vector<std::string> only{};
  /// Leave these out, named in the same way.
  std::vector<std::string> except{};
  /// Registered, but not in the checkpoint.
  Missing missing = Missing::refuse;
  /// In the checkpoint, but not registered. The registry owns an adopted array, and hands its
  /// contents to a later allocate or bind of that name.
  Extra extra = Extra::refuse;
  /// Of another type, row shape or distribution. Conversion is between numbers, or between structs
  /// field by field, and refuses an integer that does not fit.
  Retyped retyped = Retyped::refuse;
  /// Rank-local data and local indices, when the rank count or their cut has changed.
  RankLocal rank_local = RankLocal::refuse;
  /// The rows that this rank wants of a layout, or of an array without one, by name. Otherwise a
  /// rank gets what it wrote or, on another rank count, an even share.
  std::map<std::string, std::uint64_t> rows{};
  /// The patches that this rank wants of a layout, or of a name without one. Each must be wanted
  /// by one rank or, with Extra::skip, by none. Otherwise a rank gets what it wrote or, on another
  /// rank count, an even share.
  std::map<std::string, std::vector<std::uint64_t>> keys{};
  /// The boxes that this rank wants of a field that has a BoxAllocator, whatever was written.
  /// Otherwise it gets those that it wrote or, on another rank count, an even share. Saved cells
  /// that no rank wants need Extra::skip.
  std::map<std::string, std::vector<BoxInfo>> boxes{};
  /// Cells of a field that are wanted, but were not saved. To keep them leaves them as they are,
  /// which in boxes from a BoxAllocator is undefined.
  Unsaved unsaved = Unsaved::refuse;
  /// A bound array whose shape would change after the Cartesian process grid has. If it holds a
  /// part of a grid, its cells would be wrong.
  Reshaped reshaped = Reshaped::refuse;
};

/// A checkpoint, open for listing and for restoring at once or in stages.
class BELAY_API Checkpoint {
 public:
  /// Collective. Opens a file, or the newest checkpoint of a folder whose header is sound.
  Checkpoint(MPI_Comm comm, const std::filesystem::path& path);
  Checkpoint(Checkpoint&&) noexcept;
  Checkpoint& operator=(Checkpoint&&) noexcept;
  ~Checkpoint();  ///< Local. Without close(), its communicator stays until MPI_Finalize.

  [[nodiscard]] const Contents& contents() const;           ///< Local.
  [[nodiscard]] Level level() const;                        ///< Local.
  [[nodiscard]] const std::filesystem::path& path() const;  ///< Local.

  /// Local. Whether the writers and this job have Cartesian process grids that differ.
  [[nodiscard]] bool has_other_process_grid() const;

  /// Collective. Those that this rank wrote or, on another rank count, an even share.
  [[nodiscard]] std::vector<PatchInfo> patches(std::string_view name);
  [[nodiscard]] std::vector<BoxInfo> boxes(std::string_view field);

  /// Collective. Reads and verifies on all ranks, and only then changes `registry`.
  void restore(Registry& registry, const RestoreOptions& options = {});

  /// Collective. Frees its duplicate of the communicator. Does nothing inside a Restorer.
  void close();

 private:
  friend class detail::OpenCheckpoint;
  explicit Checkpoint(std::unique_ptr<detail::OpenCheckpoint> open);
  std::unique_ptr<detail::OpenCheckpoint> open_;
};

}  // namespace belay
