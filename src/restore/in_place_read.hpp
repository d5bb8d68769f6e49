#pragma once

#include "io/store.hpp"
#include "mallocplus/entry_table.hpp"

namespace belay::detail {

/// Reads stored arrays twice and so needs no room for them: once to verify them, and then into the
/// live arrays.
class InPlaceRead {
 public:
  InPlaceRead(std::shared_ptr<SnapshotReader> reader, EntryTable& table)
      : reader_(std::move(reader)), table_(&table) {}

  /// Local.
  void add(std::size_t array, SpecPtr spec, RowRange rows) {
    arrays_.push_back({array, std::move(spec), rows});
  }
  [[nodiscard]] bool empty() const { return arrays_.empty(); }

  // Collective.
  void verify(const Comm& comm) const;
  /// Once the arrays have their sizes.
  void operator()() const;

 private:
  struct Array {
    std::size_t stored;
    SpecPtr spec;
    RowRange rows;
  };

  std::shared_ptr<SnapshotReader> reader_;
  EntryTable* table_;
  std::vector<Array> arrays_;
};

}  // namespace belay::detail
