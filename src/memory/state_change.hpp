#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "mallocplus/entry_table.hpp"
#include "memory/pass.hpp"

namespace belay::detail {

/// A change to the live state, prepared aside. All that belay can foresee fails while it is being
/// prepared; commit() can fail only in the application's own callbacks.
class StateChange {
 public:
  explicit StateChange(EntryTable& table) : table_(&table) {}

  /// The live entry that can take data saved as `saved`, or null if one has to be made.
  [[nodiscard]] EntryPtr target_for(const ArraySpec& saved) const;

  /// Gives the name these contents, or zeros if there are none. With `adopt`, an array that the
  /// registry owns takes the buffer itself, which then has room for the ghost rows too. Otherwise
  /// it is filled in place if it can be, so that a full GPU does not stand in the way.
  void set(const SpecPtr& saved, OwnedRows contents, std::uint64_t ghost_rows, bool adopt);
  /// Removes the restart data whose name is not among these, which are in order.
  void remove_all_but(std::span<const SpecPtr> sorted, bool even_kept = false);

  /// Leaves the table marked invalid if it throws.
  void commit(Pass& pass);

 private:
  struct Item {
    SpecPtr spec;
    EntryPtr target;
    OwnedRows contents;
    std::uint64_t ghost_rows;
    Buffer storage;  ///< What an owned array will have.
  };

  void commit_array(Item& item, Pass& pass);

  EntryTable* table_;
  std::vector<Item> items_;
  std::vector<EntryPtr> removals_;
};

/// Whether a rollback leaves this name alone.
bool is_kept(const EntryTable& table, const ArraySpec& saved);
/// Whether a rollback fills it with zeros.
bool is_zeroed(const EntryPtr& target, const ArraySpec& saved);

}  // namespace belay::detail
