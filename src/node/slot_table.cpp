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

std::optional<Error> SlotTable::secure_folders() {
  const Comm& comm = setting_.comm;
  const auto mine = attempt([&] { folders_.mend(); });
  const bool is_refused = mine && mine->code() == ErrorCode::in_use;
  std::array<std::int64_t, 4> votes{mine.has_value(), is_refused, folders_.was_lost(),
                                    is_in_doubt_};
  comm.max(votes);
  const auto [any_failed, any_refused, any_lost, any_doubt] = votes;
  is_in_doubt_ = any_doubt != 0;
  std::optional<Error> error;
  if (any_failed != 0) error = comm.vote({}, is_refused || any_refused == 0 ? mine : std::nullopt);
  if (any_lost == 0 || any_refused != 0) return error;

  is_in_doubt_ = true;
  const auto is_foreign = [&](const SlotCopy& copy) { return copy.info.id > highest_id_; };
  const bool has_looked_before = next_stamp_ != 0;
  const bool is_ours = std::ranges::none_of(inventory_.scan(), is_foreign) || !has_looked_before;
  folders_.settle(is_ours);
  if (is_ours) return error;
  return Error(ErrorCode::in_use,
               "another job has taken this folder over and left copies in it; give each job its "
               "own node.run_name",
               {.path = folders_.pattern()});
}

std::optional<Error> SlotTable::rescan() {
  // A folder that cannot be had for another reason holds nothing.
  if (auto error = secure_folders(); error && error->code() == ErrorCode::in_use) {
    is_in_doubt_ = true;
    copies_.clear();
    return error;
  }
  read_copies();
  return std::nullopt;
}

void SlotTable::read_copies() {
  is_in_doubt_ = true;
  copies_ = inventory_.scan();
  for (const SlotCopy& copy : copies_) highest_id_ = std::max(highest_id_, copy.info.id);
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
  highest_id_ = std::max(highest_id_, info.id);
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

std::optional<Error> SlotTable::keep_only(const std::function<bool(const SlotCopy&)>& stays,
                                          bool reuse) {
  if (auto refusal = rescan()) return refusal;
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
  return std::nullopt;
}

void SlotTable::prepare_to_write() {
  if (const auto error = secure_folders()) throw Error(*error);
  if (is_in_doubt_) read_copies();
}

void SlotTable::distrust_slots() {
  for (const auto& [number, slot] : slots_) slot->writes = 0;
}

}  // namespace belay::detail
