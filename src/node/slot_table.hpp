#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "node/inventory.hpp"
#include "node/slot.hpp"

namespace belay::detail {

/// Which copies a run has, in which slots, and what makes way for the next. It is the same on
/// all ranks, and its calls are collective unless they say otherwise.
class SlotTable {
 public:
  enum class Condition { unverified, sound, broken };

  /// A slot for a new copy, and the local work that must come before it is written.
  struct Room {
    SlotCopy copy;
    std::shared_ptr<Slot> slot;
    std::function<void()> clear;
  };

  SlotTable(const NodeSetting& setting, NodeFolders& folders);

  [[nodiscard]] NodeFolders& folders() { return folders_; }
  [[nodiscard]] Inventory& inventory() { return inventory_; }
  /// Local. Newest first.
  [[nodiscard]] const std::vector<SlotCopy>& copies() const { return copies_; }
  [[nodiscard]] Condition condition_of(const SlotCopy& copy) const;
  void set_condition(const SlotCopy& copy, Condition condition);

  /// If another job has taken the folders over, this run has no copies, and the result says so.
  std::optional<Error> rescan();
  /// Makes sure of the folders, and that all ranks know the same copies.
  void prepare_to_write();
  /// Local. Gives up all copies but `staying`.
  Room make_room(const SnapshotInfo& info, std::vector<SlotCopy> staying);
  /// Local, and never throws. It has been committed.
  void add(const SlotCopy& copy);
  /// Durably gets rid of the copies for which `stays` does not hold, and of all loose files. With
  /// `reuse`, this launch's slots keep their room. Returns what rescan() does.
  std::optional<Error> keep_only(const std::function<bool(const SlotCopy&)>& stays, bool reuse);
  /// Local. The next write to each slot will be a full one.
  void distrust_slots();

 private:
  /// Makes and claims them again if need be. Returns why that failed.
  [[nodiscard]] std::optional<Error> secure_folders();
  void read_copies();

  const NodeSetting& setting_;
  NodeFolders& folders_;
  Inventory inventory_;
  std::vector<SlotCopy> copies_;
  std::map<std::int64_t, Condition> conditions_;  // By stamp.
  std::map<int, std::shared_ptr<Slot>> slots_;    // Those that this launch has written.
  std::int64_t next_stamp_ = 0;
  std::uint64_t highest_id_ = 0;  // Seen so far. A later launch has higher ones.
  bool is_in_doubt_ = true;       // A change to the copies may have stopped half-way.
};

}  // namespace belay::detail
