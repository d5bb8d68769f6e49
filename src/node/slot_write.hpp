#pragma once

#include <functional>
#include <memory>

#include "disk/phased_job.hpp"
#include "node/parity_update.hpp"

namespace belay::detail {

/// One edition on its way into a slot: the images, their parity, the seals and the commit.
class SlotWrite {
 public:
  /// Local work that leaves this rank's image in the slot.
  using Fill = std::function<void(const std::atomic<bool>& stop)>;

  /// Collective. A failure is left for advance().
  SlotWrite(const NodeSetting& setting, std::shared_ptr<Slot> slot, const Edition& edition,
            bool full, Threading threading, Fill fill);

  [[nodiscard]] const Edition& edition() const { return edition_; }
  [[nodiscard]] bool is_filled() const { return filled_; }
  [[nodiscard]] bool ready() const { return job_.ready(); }
  [[nodiscard]] double background_seconds() const { return job_.background_seconds(); }
  /// Collective. Returns whether it is committed. Throws its failure on all ranks.
  bool advance() { return job_.advance(); }

 private:
  std::vector<Phase> phases(bool in_memory, Fill fill);

  std::shared_ptr<Slot> slot_;
  Edition edition_;
  std::atomic<bool> stop_ = false;
  std::atomic<bool> filled_ = false;
  ParityUpdate parity_;
  PhasedJob job_;  // Last, so that it stops before the rest goes.
};

}  // namespace belay::detail
