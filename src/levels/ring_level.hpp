#pragma once

#include <algorithm>

#include "levels/rings.hpp"
#include "levels/snapshot_level.hpp"

namespace belay::detail {

/// The ring on the device or that on the host, whose background work is the copy from the first.
class RingLevel final : public SnapshotLevel {
 public:
  RingLevel(const Comm& comm, Rings& rings, Level level)
      : comm_(comm), rings_(rings), level_(level) {}

  [[nodiscard]] Level level() const override { return level_; }

  std::optional<Error> save(const SnapshotPtr& snapshot) override {
    if (level_ == Level::memory && snapshot->gpu() != nullptr) {
      rings_.start_spill(snapshot);
    } else {
      rings_.put(level_, snapshot);
    }
    return std::nullopt;
  }
  [[nodiscard]] bool is_busy() const override {
    return level_ == Level::memory && rings_.spilling_id() != 0;
  }
  [[nodiscard]] bool is_working() const override { return is_busy() && rings_.is_copying(); }
  std::optional<Error> advance() override { return rings_.finish_spill(comm_); }
  [[nodiscard]] bool takes_more() const override { return rings_.takes_more(level_); }
  [[nodiscard]] std::optional<SnapshotInfo> newest() const override {
    const SnapshotPtr held = rings_.at(level_).newest();
    return held ? std::optional(held->info()) : std::nullopt;
  }

  [[nodiscard]] bool may_hold_after(std::uint64_t id) const override {
    return newest().value_or(SnapshotInfo{}).id > id || (is_busy() && rings_.spilling_id() > id);
  }
  std::vector<Candidate> candidates() override {
    std::vector<Candidate> found;
    for (const auto& held : rings_.at(level_).snapshots()) found.push_back({{}, held->info(), {}});
    std::ranges::reverse(found);
    return found;
  }
  Copy open(const Candidate& candidate) override {
    SnapshotPtr snapshot = rings_.at(level_).newest(candidate.info.id);
    return level_ == Level::memory ? rings_.unpack(comm_, snapshot) : snapshot;
  }

  void abandon(const SnapshotInfo& head) override { rings_.drop_after(level_, head.id); }
  void pin(std::uint64_t highest_id) override { rings_.pin(highest_id); }

 private:
  const Comm& comm_;
  Rings& rings_;
  Level level_;
};

}  // namespace belay::detail
