#include "node/slot_table.hpp"

#include <algorithm>
#include <chrono>

namespace belay::detail {

SlotTable::SlotTable(const NodeSetting& setting, NodeFolders& folders)
    : setting_(setting), folders_(folders), inventory_(setting.comm, folders, setting.files) {}

SlotTable::Condition SlotTable::condition_of(const SlotCopy& copy) const {
  const auto found = conditions_.find(copy.stamp);
  return found != conditions_.end() ? found->second : Condition::unverified;
}

void SlotTable::set_condition(const SlotCopy& copy, Condition condition) {
  setting_.comm.agree([&] { conditions_.try_emplace(copy.stamp); });
  conditions_[copy.stamp] = condition;
}

void SlotTable::rescan() {
  is_in_doubt_ = true;
  copies_ = inventory_.scan();
  // Hosts that this launch lacks may hold any later stamp. The clock is past them all.
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  next_stamp_ = std::max<std::int64_t>(
      {next_stamp_, 1, std::chrono::duration_cast<std::chrono::microseconds>(since_epoch).count()});
  for (const FoundPart& part : inventory_.parts()) {
    if (part.header) next_stamp_ = std::max(next_stamp_, part.header->copy.stamp + 1);
  }
  next_stamp_ = setting_.comm.max(next_stamp_);
  is_in_doubt_ = false;
}

SlotTable::Room SlotTable::make_room(const SnapshotInfo& info, std::vector<SlotCopy> staying) {
  const std::int64_t stamp = next_stamp_++;
  is_in_doubt_ = true;
  copies_ = std::move(staying);
  copies_.reserve(copies_.size() + 1);
  const auto is_taken = [&](int slot) {
    return std::ranges::find(copies_, slot, &SlotCopy::slot) != copies_.end();
  };
  int number = 0;
  while (is_taken(number)) ++number;

  std::vector<std::filesystem::path> unwanted = inventory_.take_all_but(copies_);
  std::erase_if(slots_, [&](const auto& item) {
    if (item.first == number || is_taken(item.first)) return false;
    for (const PartWriter& part : item.second->parts) unwanted.push_back(part.path());
    return true;
  });
  if (!slots_.contains(number)) slots_.emplace(number, std::make_shared<Slot>(setting_, number));
  const std::shared_ptr<Slot>& slot = slots_.at(number);
  for (const PartWriter& part : slot->parts) std::erase(unwanted, part.path());

  conditions_.try_emplace(stamp);
  return {{stamp, stamp, info, number, setting_.comm.size(), setting_.placement.scheme},
          slot,
          [this, unwanted = std::move(unwanted)] {
            for (const auto& path : unwanted) setting_.files.remove(path);
          }};
}

void SlotTable::add(const SlotCopy& copy) {
  copies_.push_back(copy);
  std::ranges::sort(copies_, &SlotCopy::is_newer_than);
  conditions_[copy.stamp] = Condition::sound;
  std::erase_if(conditions_, [&](const auto& item) { return !is_among(copies_, {item.first}); });
  is_in_doubt_ = false;
}

void SlotTable::keep_only(const std::function<bool(const SlotCopy&)>& stays, bool reuse) {
  // Only another job's claim forbids this. A folder that cannot be had holds nothing.
  const auto error = attempt([&] { folders_.mend(); });
  setting_.comm.agree_on(error && error->code() == ErrorCode::in_use ? error : std::nullopt);
  rescan();
  const std::vector<SlotCopy> all = copies_;
  is_in_doubt_ = true;
  std::erase_if(copies_, std::not_fn(stays));
  if (!reuse) {
    std::erase_if(slots_, [&](const auto& item) {
      return std::ranges::find(copies_, item.first, &SlotCopy::slot) == copies_.end();
    });
  }
  inventory_.discard(all, copies_, [&](const std::filesystem::path& path) {
    return std::ranges::any_of(slots_, [&](const auto& item) {
      return std::ranges::find(item.second->parts, path, &PartWriter::path) !=
             item.second->parts.end();
    });
  });
  is_in_doubt_ = false;
}

void SlotTable::prepare_to_write() {
  std::array<std::int64_t, 1> is_in_doubt{is_in_doubt_ ? 1 : 0};
  if (const auto error = setting_.comm.vote(is_in_doubt, attempt([&] { folders_.mend(); }))) {
    throw Error(*error);
  }
  if (is_in_doubt[0] != 0) rescan();
}

void SlotTable::distrust_slots() {
  for (const auto& [number, slot] : slots_) slot->writes = 0;
}

}  // namespace belay::detail
