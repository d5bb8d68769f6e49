#include "levels/levels.hpp"

#include <algorithm>

#include "node/node_store.hpp"

namespace belay::detail {

constexpr int ring_count = 2;

Levels::Levels(const Comm& comm, const Options& options, std::uint64_t budget, EntryTable& table,
               std::function<void()> let_saves_finish)
    : comm_(comm),
      options_(options),
      table_(table),
      rings_(options, budget, table, std::move(let_saves_finish)) {}

void Levels::open_stores(const Log& log, FileSystem& files) {
  if (options_.node.every != never || !options_.node.directory.empty()) {
    add_node_store(options_.node, log, files);
  }
  if (options_.disk.directory.empty()) return;
  add(std::make_unique<DiskStore>(comm_, options_.disk, log, files));
  disk_ = static_cast<DiskStore*>(&stored_.back().store());
}

int Levels::add_node_store(const NodeOptions& node, const Log& log, FileSystem& files) {
  add(make_node_store(comm_, {.node = node, .disk = options_.disk}, log, files));
  return node_stores_++;
}

void Levels::add(std::unique_ptr<Store> store) {
  std::list<StoredLevel> added;
  comm_.agree([&] {
    all_.reserve(all_.size() + 1);
    added.emplace_back(comm_, std::move(store));
  });
  all_.insert(all_.begin() + ring_count + node_stores_, &added.front());
  stored_.splice(std::next(stored_.begin(), node_stores_), added);
}

void Levels::select_node_store(int number) {
  if (number < 0 || number >= node_stores_) {
    fail(ErrorCode::invalid_argument, "there is no node store {}", number);
  }
  selected_node_store_ = number;
}

std::optional<int> Levels::node_store_number(const SnapshotLevel* level) const {
  if (level == nullptr || level->level() != Level::node) return std::nullopt;
  return static_cast<int>(std::ranges::find(all_, level) - all_.begin()) - ring_count;
}

SnapshotLevel* Levels::find(Level level) {
  if (level == Level::memory) return &memory_;
  if (level == Level::device) {
    return options_.device.depth > 0 && table_.has_restart_data_on_device() ? &device_ : nullptr;
  }
  if (level == Level::disk) return disk_ != nullptr ? all_.back() : nullptr;
  return node_stores_ > 0 && level == Level::node ? all_[ring_count + selected_node_store_]
                                                  : nullptr;
}

std::optional<SnapshotInfo> Levels::last_saved(Level level) {
  const SnapshotLevel* found = level == Level::device ? &device_ : find(level);
  return found != nullptr ? found->newest() : saved_before_drop_[level];
}

LevelSet Levels::that_are_on(LevelSet levels) {
  for (const Level level : all_levels) levels[level] = levels[level] && find(level) != nullptr;
  return levels;
}

bool Levels::work_in_place() {
  return options_.memory.every == never && !stored_.empty() &&
         (options_.device.every == never || find(Level::device) == nullptr) &&
         std::ranges::none_of(
             stored_, [](const StoredLevel& level) { return level.store().is_in_background(); });
}

Tally Levels::poll(Vote vote) {
  for (const SnapshotLevel* level : all_) {
    if (level->is_working()) vote.working[level->level()] = true;
  }
  vote.evicted_id = rings_.evicted_id();
  Tally tally = count_votes(comm_, vote);
  rings_.evict_up_to(tally.evicted_id);
  return tally;
}

void Levels::pin(std::uint64_t highest_id) {
  for (SnapshotLevel* level : all_) level->pin(highest_id);
}

void Levels::drop_stores() {
  for (const Level level : {Level::node, Level::disk})
    saved_before_drop_[level] = last_saved(level);
  for (const StoredLevel& level : stored_) level.store().drop();
  all_.resize(ring_count);
  stored_.clear();
  disk_ = nullptr;
  node_stores_ = 0;
}

}  // namespace belay::detail
