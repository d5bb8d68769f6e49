#pragma once

// Lends the memory of a MultiFab, whoever then swaps, moves or destroys it.

#include <AMReX_FabArray.H>

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "belay/amrex/environment.hpp"

namespace belay::amrex {
namespace detail {

/// Stands between the fabs of one FabArray and their arena. What they free while a snapshot holds
/// it is freed when that lets go.
class LendingArena final : public ::amrex::Arena {
 public:
  explicit LendingArena(Arena* owner) : owner_(owner) { arena_info = owner->arenaInfo(); }

  /// Null if the fabs have none, or not all the same.
  template <class Fabs>
  static LendingArena* of(const Fabs& fabs) {
    return dynamic_cast<LendingArena*>(common_arena(fabs));
  }

  /// Null for memory that does not live until its fab frees it, such as an alias or a single chunk.
  template <class Fabs>
  static LendingArena* put_under(Fabs& fabs) {
    Arena* const owner = common_arena(fabs);
    if (auto* const present = dynamic_cast<LendingArena*>(owner)) return present;
    const std::array lasting{::amrex::The_Arena(), ::amrex::The_Cpu_Arena(),
                             ::amrex::The_Device_Arena(), ::amrex::The_Managed_Arena(),
                             ::amrex::The_Pinned_Arena()};
    if (std::ranges::count(lasting, owner) == 0) return nullptr;
    // They are used again and never destroyed, since fabs may outlive everything else.
    static auto& all = *new std::list<LendingArena>;
    const auto idle = std::ranges::find_if(all, [&](LendingArena& arena) {
      const std::scoped_lock lock(arena.mutex_);
      return arena.owner_ == owner && arena.blocks_ == 0 && arena.keepers_ == 0;
    });
    LendingArena& arena = idle != all.end() ? *idle : all.emplace_back(owner);
    arena.blocks_ = fabs.local_size();
    for (int at = 0; at < fabs.local_size(); ++at) fabs.atLocalIdx(at).m_arena = &arena;
    return &arena;
  }

  [[nodiscard]] bool is_lent() const { return !keeper_.expired(); }
  [[nodiscard]] std::shared_ptr<void> keeper() {
    if (auto present = keeper_.lock()) return present;
    std::shared_ptr<void> made(this, [](LendingArena* arena) { arena->count_keepers(-1); });
    count_keepers(1);
    keeper_ = made;
    return made;
  }

  void* alloc(std::size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    ++blocks_;
    return owner_->alloc(bytes);
  }
  void free(void* memory) override {
    const std::scoped_lock lock(mutex_);
    --blocks_;
    keepers_ > 0 ? freed_.push_back(memory) : owner_->free(memory);
  }
  [[nodiscard]] bool isDeviceAccessible() const override { return owner_->isDeviceAccessible(); }
  [[nodiscard]] bool isHostAccessible() const override { return owner_->isHostAccessible(); }
  [[nodiscard]] bool isManaged() const override { return owner_->isManaged(); }
  [[nodiscard]] bool isDevice() const override { return owner_->isDevice(); }
  [[nodiscard]] bool isPinned() const override { return owner_->isPinned(); }

 private:
  template <class Fabs>
  static Arena* common_arena(const Fabs& fabs) {
    if (!fabs.isDefined() || fabs.local_size() == 0) return nullptr;
    Arena* const first = fabs.atLocalIdx(0).arena();
    for (int at = 0; at < fabs.local_size(); ++at) {
      if (fabs.atLocalIdx(at).arena() != first || fabs.atLocalIdx(at).nBytesOwned() == 0)
        return nullptr;
    }
    return first;
  }

  void count_keepers(int change) {
    const std::scoped_lock lock(mutex_);
    keepers_ += change;
    if (keepers_ > 0) return;
    for (void* memory : freed_) owner_->free(memory);
    freed_.clear();
  }

  Arena* owner_;
  std::weak_ptr<void> keeper_;
  std::mutex mutex_;  // Any thread may free a fab.
  int keepers_ = 0;   // The next may be made while another thread still drops the last.
  std::int64_t blocks_ = 0;
  std::vector<void*> freed_;
};

template <class Fabs>
Fabs& renew_if_lent(Fabs& fabs, bool keeps_values) {
  const LendingArena* const arena = LendingArena::of(fabs);
  if (arena == nullptr || !arena->is_lent()) return fabs;
  Fabs fresh(fabs.boxArray(), fabs.DistributionMap(), fabs.nComp(), fabs.nGrowVect(),
             ::amrex::MFInfo().SetArena(fabs.arena()), fabs.Factory());
  if (keeps_values) ::amrex::Copy(fresh, fabs, 0, 0, fabs.nComp(), fabs.nGrowVect());
  wait_for_amrex();
  return fabs = std::move(fresh);
}

}  // namespace detail

/// Local. Call it before you write to a MultiFab that may be lent. If a snapshot holds its memory,
/// it gets other memory with the same values.
template <class Fabs>
Fabs& write(Fabs& fabs) {
  return detail::renew_if_lent(fabs, true);
}

/// The same without the values: for the new time level, right after the swap.
template <class Fabs>
Fabs& overwrite(Fabs& fabs) {
  return detail::renew_if_lent(fabs, false);
}

}  // namespace belay::amrex
