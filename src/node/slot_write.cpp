#include "node/slot_write.hpp"

namespace belay::detail {

SlotWrite::SlotWrite(const NodeSetting& setting, std::shared_ptr<Slot> slot, const Edition& edition,
                     bool full, Threading threading, Fill fill)
    : slot_(std::move(slot)),
      edition_(edition),
      parity_(setting, slot_, edition, full, stop_),
      job_(setting.comm, threading, phases(setting.in_memory, std::move(fill)), stop_) {
  job_.start();
}

std::vector<Phase> SlotWrite::phases(bool in_memory, Fill fill) {
  const auto seal = [this] {
    for (PartWriter& part : slot_->parts) part.seal();
  };
  const bool has_parity = edition_.scheme.parity > 0;
  std::vector<Phase> phases;
  phases.push_back({.work = [=, this, fill = std::move(fill)] {
    fill(stop_);
    filled_ = true;
    if (!has_parity) seal();
  }});
  if (has_parity) {
    phases.push_back({[this](const Exchange&) { parity_.swap_checksums(); },
                      [this] { parity_.choose_rows(); }, in_memory});
    phases.push_back(
        {[this](const Exchange&) { parity_.swap_choices(); }, [this] { parity_.plan(); }, true});
    phases.push_back({[this](const Exchange&) { parity_.transfer(); },
                      [=, this] {
                        parity_.finish();
                        seal();
                      },
                      in_memory});
  }
  phases.push_back({.work =
                        [this] {
                          for (PartWriter& part : slot_->parts) part.commit();
                        },
                    .brief = in_memory});
  return phases;
}

}  // namespace belay::detail
