#pragma once

#include "belay/export.hpp"
#include "belay/service.hpp"

/// For rehearsing recovery. Not part of belay.hpp.
namespace belay {

/// Local. Flips a bit that only this rank's newest snapshot in memory holds, so that the live state
/// and older snapshots stay sound. Returns false if this rank has no such bytes.
BELAY_API bool damage_newest_snapshot(Service& service);

}  // namespace belay
