#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/patch_format.hpp"
#include "comm/comm.hpp"
#include "io/file_system.hpp"
#include "io/store.hpp"
#include "memory/state_change.hpp"
#include "restore/partition.hpp"
#include "restore/restore_plan.hpp"

namespace belay::detail {

/// Collective, right after an agreement. If the change fails on any rank, the state is invalid on
/// all.
void commit_everywhere(const Comm& comm, EntryTable& table, StateChange& change, Pass& pass,
                       const std::function<void()>& rebuild = {});

/// The rows and the patches that this rank has asked for, by layout.
struct RequestedCut {
  std::map<std::string, AskedCut> rows;
  std::map<std::string, std::vector<std::uint64_t>> keys;
  std::map<std::string, std::vector<BoxInfo>> boxes{};

  [[nodiscard]] bool empty() const { return rows.empty() && keys.empty() && boxes.empty(); }
};

/// The inside of a Checkpoint: takes a stored snapshot of any level into a registry.
class OpenCheckpoint {
 public:
  /// With `own_files`, it stands alone: it keeps that file system, and close() frees `comm`.
  OpenCheckpoint(Comm comm, std::unique_ptr<SnapshotReader> reader, Level level,
                 std::filesystem::path path, std::unique_ptr<FileSystem> own_files = {});
  static Checkpoint wrap(std::unique_ptr<OpenCheckpoint> open) {
    return Checkpoint(std::move(open));
  }
  static OpenCheckpoint& of(const Checkpoint& checkpoint);

  [[nodiscard]] const Contents& contents() const { return contents_; }
  [[nodiscard]] Level level() const { return level_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// A hash of the names and kinds of its arrays, and of the application's schema version.
  [[nodiscard]] std::uint64_t schema() const;

  [[nodiscard]] bool has_restored() const { return has_restored_; }
  /// Whether any stage has filled this name.
  [[nodiscard]] bool has_restored(std::string_view name) const;
  /// Whether any stage has begun to, even if it then failed.
  [[nodiscard]] bool has_touched(std::string_view name) const;
  /// Of all stages, so that a layout is cut alike in all.
  [[nodiscard]] const RequestedCut& cut() const { return cut_; }
  /// Whether the registry now holds what a rollback with that cut would give it.
  [[nodiscard]] bool is_restored_exactly(EntryTable& table) const;

  [[nodiscard]] bool has_other_process_grid() const;
  /// Makes restores verify first and then read into the live state, instead of into a copy.
  void read_in_place() { reads_in_place_ = true; }
  /// Makes the stages note what they restore, for has_been_changed().
  void watch_for_changes() { hashes_.emplace(); }
  /// Whether an array or a stream on the host, that a rollback restores, is no longer as it was.
  [[nodiscard]] bool has_been_changed(EntryTable& table) const;

  // Collective.
  void restore(EntryTable& table, const RestoreOptions& options);
  [[nodiscard]] StateChange prepare_rollback(EntryTable& table, const RequestedCut& cut);
  /// Hands over the share of its table that this rank gets by default.
  void list_patches(std::string_view name, bool is_field,
                    const std::function<void(const ArraySpec&, const PatchTable&)>& take);
  void close();

 private:
  using Cuts = std::map<std::string, AskedCut>;

  [[nodiscard]] bool has_same_ranks() const { return contents_.ranks == comm_.size(); }
  [[nodiscard]] bool is_marked(std::string_view name, const std::vector<bool>& marks) const;
  [[nodiscard]] std::vector<RowRange> rows_to_read(const EntryTable& table,
                                                   std::span<const PlannedArray> plan,
                                                   const Cuts& cuts) const;
  void require_open() const;
  void require_same_shapes(EntryTable& table, std::span<const PlannedArray> plan,
                           std::span<const RowRange> ranges, const RequestedCut& cut) const;
  [[nodiscard]] bool is_read_in_place(const PlannedArray& planned, const ArraySpec& wanted) const;
  /// `options` is null for a rollback.
  [[nodiscard]] StateChange prepare(EntryTable& table, std::span<const PlannedArray> plan,
                                    const RequestedCut& cut, const RestoreOptions* options);
  void restore_as_planned(EntryTable& table, const RestoreOptions& options,
                          std::span<const PlannedArray> plan);
  void prepare_patches(EntryTable& table, const PlannedArray& planned, RowRange share,
                       const RequestedCut& cut, const RestoreOptions* options, StateChange& change);
  /// Mixes the names into `hash`. Throws for one that is no layout of this kind.
  template <class Asked>
  void require_layouts(const EntryTable& table, const Asked& asked, Flags kind,
                       std::uint64_t& hash) const;
  template <class Work>
  std::optional<Error> attempt_here(Work&& work) const;

  Comm comm_;
  std::unique_ptr<FileSystem> own_files_;
  std::shared_ptr<SnapshotReader> reader_;  // A change that reads in place holds it too.
  Contents contents_;
  Level level_;
  std::filesystem::path path_;
  std::vector<StoredName> names_;
  std::vector<SpecPtr> specs_;  // Of names_.
  std::optional<std::vector<RowRange>> written_;
  RequestedCut cut_;
  bool has_left_patches_ = false;
  std::vector<bool> restored_;
  std::vector<bool> touched_;
  std::optional<std::map<std::string, std::uint64_t>> hashes_;
  bool has_restored_ = false;
  bool reads_in_place_ = false;
};

}  // namespace belay::detail
