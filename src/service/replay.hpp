#pragma once

#include <optional>

#include "belay/verdict.hpp"
#include "service/job.hpp"

namespace belay::detail {

/// Collective, and part of a section. See Service::check_replay.
std::optional<Fault> replay_step(Job& job, const std::function<void()>& step,
                                 const std::function<void()>& rebuild);

}  // namespace belay::detail
