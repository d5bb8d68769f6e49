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

  /// Gives the name these contents, or zeros if there are none. For an array that the registry owns
  /// or will own, `contents` becomes its buffer, so it must have room for the ghost rows too.
  void set(const SpecPtr& saved, OwnedRows contents, std::uint64_t ghost_rows);
  /// Removes the restart data whose name is not among these, which are in order. Kept arrays stay.
  void remove_all_but(std::span<const SpecPtr> sorted);

  /// Leaves the table marked invalid if it throws.
  void commit(Pass& pass);

 private:
  struct Item {
    SpecPtr spec;
    EntryPtr target;
    OwnedRows contents;
    std::uint64_t ghost_rows;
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
