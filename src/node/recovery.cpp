#include "node/recovery.hpp"

#include <array>

#include "base/text.hpp"
#include "node/image_reader.hpp"
#include "node/rebuild.hpp"
#include "node/slot_write.hpp"

namespace belay::detail {
namespace {

std::vector<Edition> staying_beside(const Shelf& shelf, const Edition& edition, int keep) {
  std::vector<Edition> staying;
  for (const Edition& other : shelf.editions()) {
    if (!edition.is_newer_than(other) || std::ssize(staying) < keep) staying.push_back(other);
  }
  return staying;
}

void report(const Comm& comm, const Edition& edition, const Rebuild& rebuild, const Log& log) {
  const auto decoded = static_cast<std::int64_t>(rebuild.decoded_bytes());
  std::array<std::int64_t, 2> totals{decoded, decoded > 0 ? 1 : 0};
  comm.sum(totals);
  if (totals[0] == 0) {
    log.info(
        "renewed the node copies of step {}, since some were missing, damaged or "
        "on other nodes",
        edition.info.step);
  } else {
    log.warning("rebuilt {} of {} rank{} for step {} from the redundancy {}",
                format_bytes(totals[0]), totals[1], totals[1] == 1 ? "" : "s", edition.info.step,
                name_of(edition.scheme));
  }
}

}  // namespace

std::unique_ptr<SnapshotReader> recover(const NodeSetting& setting, Shelf& shelf,
                                        const Edition& edition, int keep,
                                        const std::filesystem::path& shown_path, const Log& log) {
  const Comm& comm = setting.comm;
  shelf.rescan();
  Survey survey(setting, edition, shelf.inventory().parts());
  const auto read_as_found = [&] {
    return make_image_reader(comm, [&] { return std::move(survey.kept[*survey.own_image]); });
  };
  if (!comm.any(!survey.is_in_order)) {
    shelf.set_standing(edition, Shelf::Standing::sound);
    return read_as_found();
  }
  shelf.distrust_slots();
  shelf.set_standing(edition, Shelf::Standing::broken);
  Rebuild rebuild(setting, edition, survey, shown_path);
  shelf.set_standing(edition, Shelf::Standing::unverified);

  Shelf::Room room = shelf.make_room(edition.info, staying_beside(shelf, edition, keep));
  room.edition.first_stamp = edition.first_stamp;
  PartWriter& image = room.slot->image();
  std::unique_ptr<SnapshotReader> reader;
  const auto error = comm.attempt([&] {
    comm.agree(room.clear);
    rebuild.run(image, setting.header_for(room.edition, 0));
    comm.agree([&] { image.seal(); });
    reader = make_image_reader(
        comm, [&] { return PartReader(setting.files, image.path(), image.header()); });
    run_phases(comm, slot_phases(setting, room.slot, room.edition, true, [] {}));
  });
  const std::int64_t dropped = error ? room.edition.stamp : edition.stamp;
  // What cannot be removed now is removed by a later save.
  std::ignore = comm.attempt([&] {
    shelf.keep_only([&](const Edition& other) { return other.stamp != dropped; }, false);
  });
  if (!error) {
    room.slot->writes = 1;
    shelf.set_standing(room.edition, Shelf::Standing::sound);
    report(comm, edition, rebuild, log);
    return reader;
  }
  // The run can go on without its redundancy, from files that are open even if they are removed.
  if (comm.any(!reader)) reader.reset();
  if (!reader && comm.any(!survey.own_image)) throw Error(*error);
  shelf.set_standing(edition, Shelf::Standing::sound);
  log.warning("the redundancy of step {} could not be restored: {}", edition.info.step,
              error->what());
  return reader ? std::move(reader) : read_as_found();
}

}  // namespace belay::detail
