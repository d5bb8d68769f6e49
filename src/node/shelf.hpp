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

/// Which editions a run has, in which slots, and what makes way for the next. It is the same on
/// all ranks, and its calls are collective unless they say otherwise.
class Shelf {
 public:
  enum class Standing { unverified, sound, broken };

  /// A slot for a new edition, and the local work that must come before it is written.
  struct Room {
    Edition edition;
    std::shared_ptr<Slot> slot;
    std::function<void()> clear;
  };

  Shelf(const NodeSetting& setting, NodeFolders& folders);

  [[nodiscard]] Inventory& inventory() { return inventory_; }
  /// Local. Newest first.
  [[nodiscard]] const std::vector<Edition>& editions() const { return editions_; }
  [[nodiscard]] Standing standing_of(const Edition& edition) const;
  void set_standing(const Edition& edition, Standing standing);

  void rescan();
  /// Makes sure of the folders, and that all ranks know the same editions.
  void prepare_to_write();
  /// Local. Gives up all editions but `staying`.
  Room make_room(const SnapshotInfo& info, std::vector<Edition> staying);
  /// Local, and never throws. It has been committed.
  void add(const Edition& edition);
  /// Durably gets rid of the editions for which `stays` does not hold, and of all loose files. With
  /// `reuse`, this launch's slots keep their room.
  void keep_only(const std::function<bool(const Edition&)>& stays, bool reuse);
  /// Local. The next write to each slot will be a full one.
  void distrust_slots();

 private:
  const NodeSetting& setting_;
  NodeFolders& folders_;
  Inventory inventory_;
  std::vector<Edition> editions_;
  std::map<std::int64_t, Standing> standings_;  // By stamp.
  std::map<int, std::shared_ptr<Slot>> slots_;  // Those that this launch has written.
  std::int64_t next_stamp_ = 0;
  bool is_in_doubt_ = true;  // A change to the editions may have stopped half-way.
};

}  // namespace belay::detail
