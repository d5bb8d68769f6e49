#pragma once

#include "comm/phased_job.hpp"
#include "node/slot.hpp"

namespace belay::detail {

/// The phases that bring one copy into a slot: the images, their parity, the seals and the
/// commit. `fill` is local work that leaves this rank's image there.
std::vector<Phase> slot_phases(const NodeSetting& setting, const std::shared_ptr<Slot>& slot,
                               const SlotCopy& copy, bool full, std::function<void()> fill);

}  // namespace belay::detail
