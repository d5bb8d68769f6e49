#include "node/recovery.hpp"

#include <array>

#include "base/text.hpp"
#include "node/image_reader.hpp"
#include "node/rebuild.hpp"
#include "node/slot_write.hpp"

namespace belay::detail {
namespace {

std::vector<SlotCopy> staying_beside(const SlotTable& slots, const SlotCopy& copy, int keep) {
  std::vector<SlotCopy> staying;
  for (const SlotCopy& other : slots.copies()) {
    if (!copy.is_newer_than(other) || std::ssize(staying) < keep) staying.push_back(other);
  }
  return staying;
}

// Whether it is undamaged, and is what and where a save would make it now.
bool is_in_order(const NodeSetting& setting, const Survey::Kept& part) {
  const PartHeader& header = part.reader.header();
  if (part.damage.any() || header.state != PartState::committed ||
      header.copy.scheme != setting.placement.scheme || header.number >= setting.parts() ||
      part.reader.path() != setting.path_of(header.copy.slot, header.number)) {
    return false;
  }
  if (header.number == 0) return true;
  const Duty& duty = setting.placement.duties[header.number - 1];
  return header.parity_index == duty.parity_index &&
         std::ranges::equal(header.sources, duty.sources, {}, &ImageFacts::rank);
}

void report(const Comm& comm, const SlotCopy& copy, const Rebuild& rebuild, const Log& log) {
  const auto decoded = static_cast<std::int64_t>(rebuild.decoded_bytes());
  std::array<std::int64_t, 2> totals{decoded, decoded > 0 ? 1 : 0};
  comm.sum(totals);
  if (totals[0] == 0) {
    log.info(
        "renewed the node copies of step {}, since some were missing, damaged or "
        "on other nodes",
        copy.info.step);
  } else {
    log.warning("rebuilt {} of {} rank{} for step {} from the redundancy {}",
                format_bytes(totals[0]), totals[1], totals[1] == 1 ? "" : "s", copy.info.step,
                name_of(copy.scheme));
  }
}

}  // namespace

std::unique_ptr<SnapshotReader> recover(const NodeSetting& setting, SlotTable& slots,
                                        const SlotCopy& copy, int keep,
                                        const std::filesystem::path& shown_path, const Log& log) {
  const Comm& comm = setting.comm;
  if (const auto refusal = slots.rescan()) throw Error(*refusal);
  Survey survey(comm, setting.files, copy, slots.inventory().parts());
  const std::optional<std::size_t> own_image = survey.whole_image(comm.rank());
  const auto read_as_found = [&] {
    return make_image_reader(comm, [&] { return std::move(survey.kept[*own_image].reader); });
  };
  const auto parts_in_order = std::ranges::count_if(
      survey.kept, [&](const Survey::Kept& part) { return is_in_order(setting, part); });
  if (!comm.any(parts_in_order != setting.parts())) {
    slots.set_condition(copy, SlotTable::Condition::sound);
    return read_as_found();
  }
  survey.share(comm, std::identity());
  slots.distrust_slots();
  slots.set_condition(copy, SlotTable::Condition::broken);

  Rebuild rebuild(comm, copy, survey, comm.rank(), setting.buffer_bytes, shown_path);
  slots.set_condition(copy, SlotTable::Condition::unverified);

  SlotTable::Room room = slots.make_room(copy.info, staying_beside(slots, copy, keep));
  room.copy.first_stamp = copy.first_stamp;
  room.copy.has_fields = copy.has_fields;
  PartWriter& image = room.slot->image();
  std::unique_ptr<SnapshotReader> reader;
  const auto error = comm.attempt([&] {
    comm.agree([&] { slots.folders().mend(); });
    comm.agree(room.clear);
    rebuild.run(&image, setting.header_for(room.copy, 0));
    comm.agree([&] { image.seal(); });
    reader = make_image_reader(
        comm, [&] { return PartReader(setting.files, image.path(), image.header()); });
    run_phases(comm, slot_phases(setting, room.slot, room.copy, true, [] {}));
  });
  const std::int64_t dropped = error ? room.copy.stamp : copy.stamp;
  // What cannot be removed now is removed by a later save.
  std::ignore = comm.attempt([&] {
    slots.keep_only([&](const SlotCopy& other) { return other.stamp != dropped; }, false);
  });
  if (!error) {
    room.slot->writes = 1;
    slots.set_condition(room.copy, SlotTable::Condition::sound);
    report(comm, copy, rebuild, log);
    return reader;
  }
  // The run can go on without its redundancy, from files that are open even if they are removed.
  if (comm.any(!reader)) reader.reset();
  if (!reader && comm.any(!own_image)) throw Error(*error);
  slots.set_condition(copy, SlotTable::Condition::sound);
  log.warning("the redundancy of step {} could not be restored: {}", copy.info.step, error->what());
  return reader ? std::move(reader) : read_as_found();
}

}  // namespace belay::detail
