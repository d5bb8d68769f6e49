#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "mallocplus/entry_table.hpp"
#include "memory/pass.hpp"
#include "memory/patch_delivery.hpp"

namespace belay::detail {

struct RollbackScope {
  std::string_view prefix{};  ///< Names that do not begin with it stay as they are.
  bool as_restart = false;    ///< Kept and zeroed arrays go back like all others.
};

/// A change to the live state, prepared aside. All that belay can foresee fails while it is being
/// prepared; commit() can fail only in the application's own callbacks, or in reading again what
/// has been verified.
class StateChange {
 public:
  explicit StateChange(EntryTable& table) : table_(&table) {}

  /// The live entry that can take data saved as `saved`, or null if one has to be made.
  [[nodiscard]] EntryPtr target_for(const ArraySpec& saved) const;

  /// Gives the name these contents, or zeros if there are none. With `adopt`, an array that the
  /// registry owns takes the buffer itself, which then has room for the ghost rows too. Otherwise
  /// it is filled in place if it can be, so that a full GPU does not stand in the way.
  void set(const SpecPtr& saved, OwnedRows contents, std::uint64_t ghost_rows, bool adopt,
           const LoanPtr& loan = {});
  /// The same for patches, which with `zeros` get only their shapes.
  void set_patches(const SpecPtr& saved, const SavedPatches& patches, bool zeros,
                   PatchDelivery::Filler filler = {}, const LoanPtr& loan = {});
  /// Gives an array only its size. Its values are left to the function of read_arrays_with().
  void set_size(const SpecPtr& saved, std::uint64_t rows, std::uint64_t ghost_rows) {
    set(saved, {{}, rows}, ghost_rows, false);
    items_.back().is_read_later = true;
  }
  /// It runs once the arrays have their sizes, and may be collective.
  void read_arrays_with(std::function<void()> read) { read_arrays_ = std::move(read); }
  /// Removes the restart data whose name is not among these, which are in order, or makes it
  /// scratch again if it has been that.
  void remove_all_but(std::span<const SpecPtr> sorted, const RollbackScope& scope = {});

  /// Leaves the table marked invalid if it throws. `before_patches` may be empty.
  void commit(Pass& pass, const std::function<void()>& before_patches);

 private:
  struct Item {
    SpecPtr spec;
    EntryPtr target;
    OwnedRows contents;
    std::uint64_t ghost_rows;
    Buffer storage;  ///< What an owned array will have.
    bool is_read_later = false;
  };

  struct PatchItem {
    SpecPtr spec;
    EntryPtr target;
    PatchDelivery delivery;
  };

  /// As target_for(). What has the name but does not fit is marked for removal.
  EntryPtr claim_name(const ArraySpec& saved);
  /// Whether the application will take this memory back for the name.
  bool hand_back(const EntryPtr& target, const LoanPtr& loan);
  /// Even what was bound comes back owned: the application's storage may be gone.
  Entry& entry_for(EntryPtr& target, const SpecPtr& spec);
  void commit_array(Item& item, Pass& pass);
  void commit_patches(Pass& pass);

  EntryTable* table_;
  std::vector<Item> items_;
  std::vector<PatchItem> patch_items_;
  std::vector<EntryPtr> removals_;
  std::vector<EntryPtr> scratch_again_;
  std::vector<std::pair<SpecPtr, LoanPtr>> handed_back_;
  std::vector<LoanPtr> loans_;  // The snapshot may go before the commit.
  std::function<void()> read_arrays_;
};

/// Whether a rollback leaves this name alone.
bool is_kept(const EntryTable& table, const ArraySpec& saved);
/// Whether a rollback fills it with zeros.
bool is_zeroed(const EntryPtr& target, const ArraySpec& saved);

}  // namespace belay::detail
