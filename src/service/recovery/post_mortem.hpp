#pragma once

#include "service/examiner.hpp"

namespace belay::detail {

/// Collective, for a run that gives up. Writes the failed state to disk as `failed`, and with
/// `has_good_state` makes sure that the last good one is there too. Returns what to add to the
/// error's message.
std::string leave_post_mortem(Job& job, Levels& levels, Saver& saver, Examiner& examiner,
                              const SnapshotInfo& failed, const Fault& fault, bool has_good_state);

}  // namespace belay::detail
