#include "node/slot_write.hpp"

#include "node/parity_update.hpp"

namespace belay::detail {

std::vector<Phase> slot_phases(const NodeSetting& setting, const std::shared_ptr<Slot>& slot,
                               const SlotCopy& copy, bool full, std::function<void()> fill) {
  const auto seal = [slot] {
    for (PartWriter& part : slot->parts) part.seal();
  };
  const auto commit = [slot] {
    for (PartWriter& part : slot->parts) part.commit();
  };
  const bool is_brief = setting.in_memory;
  if (copy.scheme.parity == 0) {
    return {{.work = [=] { fill(), seal(); }}, {.work = commit, .brief = is_brief}};
  }
  const auto parity = std::make_shared<ParityUpdate>(setting, slot, copy, full);
  return {{.work = std::move(fill)},
          {[=](const Comm& comm) { parity->swap_checksums(comm); }, [=] { parity->choose_rows(); },
           is_brief},
          {[=](const Comm& comm) { parity->send_rows(comm); }, seal, is_brief},
          {.work = commit, .brief = is_brief}};
}

}  // namespace belay::detail
