#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/patch_format.hpp"
#include "comm/comm.hpp"

namespace belay::detail {

struct Taker {
  static constexpr int none = -1;
  int rank = none;
  std::uint64_t place = 0;  ///< Among the keys that it wants.
};

/// Collective. For each key that this rank holds, the rank that wants it. Each key is settled on a
/// rank that its hash picks, so no rank sees more than its part of them. Throws for a key that is
/// held or wanted twice, or wanted and not held, or, unless `may_leave_some`, held and not wanted.
std::vector<Taker> find_takers(const Comm& comm, std::span<const std::uint64_t> held,
                               std::span<const std::uint64_t> wanted, bool may_leave_some);

}  // namespace belay::detail
