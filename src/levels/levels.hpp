#pragma once

#include <list>

#include "comm/ballot.hpp"
#include "disk/folder/disk_store.hpp"
#include "levels/ring_level.hpp"
#include "levels/stored_level.hpp"

namespace belay::detail {

/// The levels of one service. Calls are local unless they say otherwise.
class Levels {
 public:
  /// `budget` is this rank's for the host's ring. See Rings for `let_saves_finish`.
  Levels(const Comm& comm, const Options& options, std::uint64_t budget, EntryTable& table,
         std::function<void()> let_saves_finish);

  // Collective. They claim the folders.
  void open_stores(const Log& log, FileSystem& files);
  /// Returns its number among the node stores. The first is selected.
  int add_node_store(const NodeOptions& node, const Log& log, FileSystem& files);
  /// Level::node then stands for this one.
  void select_node_store(int number);
  [[nodiscard]] int selected_node_store() const { return selected_node_store_; }

  /// Null if it is off. The device's is on only while some restart data is there.
  [[nodiscard]] SnapshotLevel* find(Level level);
  [[nodiscard]] LevelSet that_are_on(LevelSet levels);
  /// See SnapshotLevel::newest. It still answers when the stores have been dropped.
  [[nodiscard]] std::optional<SnapshotInfo> last_saved(Level level);
  /// From the fastest to the safest.
  [[nodiscard]] std::span<SnapshotLevel* const> all() const { return all_; }
  [[nodiscard]] std::list<StoredLevel>& stored() { return stored_; }
  /// Its number, if it is a node store.
  [[nodiscard]] std::optional<int> node_store_number(const SnapshotLevel* level) const;
  [[nodiscard]] bool has_several_node_stores() const { return node_stores_ > 1; }
  /// Whether no ring has an interval and every store saves before the call returns. The stores
  /// then work on the live state itself, so that there is never a copy of it.
  [[nodiscard]] bool work_in_place();
  [[nodiscard]] Rings& rings() { return rings_; }
  [[nodiscard]] DiskStore* disk() const { return disk_; }

  /// Collective. Counts the votes, with what the levels have to agree on.
  [[nodiscard]] Tally poll(Vote vote);
  void pin(std::uint64_t highest_id);
  /// Without a word to the other ranks, after a failure to open or at the end of close().
  void drop_stores();

 private:
  void add(std::unique_ptr<Store> store);

  const Comm& comm_;
  const Options& options_;
  EntryTable& table_;
  Rings rings_;
  RingLevel device_{comm_, rings_, Level::device};
  RingLevel memory_{comm_, rings_, Level::memory};
  std::list<StoredLevel> stored_;
  std::vector<SnapshotLevel*> all_{&device_, &memory_};
  DiskStore* disk_ = nullptr;
  PerLevel<std::optional<SnapshotInfo>> saved_before_drop_;
  int node_stores_ = 0;
  int selected_node_store_ = 0;
};

}  // namespace belay::detail
