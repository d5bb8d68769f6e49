#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "belay/registry.hpp"

#include "mallocplus/entry.hpp"

namespace belay::detail {

using EntryPtr = std::shared_ptr<Entry>;

/// The names of a registry.
class EntryTable {
 public:
  using Entries = std::map<std::string, EntryPtr, std::less<>>;

  explicit EntryTable(const RegistryOptions& options);
  EntryTable(const EntryTable&) = delete;
  EntryTable& operator=(const EntryTable&) = delete;
  ~EntryTable() { close(); }

  [[nodiscard]] Spaces& spaces() { return spaces_; }
  [[nodiscard]] const Entries& entries() const { return entries_; }
  /// Those whose names begin with `prefix`, at a cost that follows their number.
  [[nodiscard]] std::ranges::subrange<Entries::const_iterator> entries(
      std::string_view prefix) const;
  /// The restart data, in the order of its names.
  [[nodiscard]] std::span<Entry* const> restart_entries();
  /// The part of it whose names begin with `prefix`, with what is group_only. Good until another
  /// prefix is asked for.
  [[nodiscard]] std::span<Entry* const> restart_entries(std::string_view prefix);
  [[nodiscard]] bool has_restart_data_on_device();
  /// Null if there is none.
  [[nodiscard]] EntryPtr find(std::string_view name) const;
  /// Throws if there is none.
  [[nodiscard]] EntryPtr get(std::string_view name) const;

  /// Throws unless the application may register `spec`. Returns the entry whose restored contents
  /// it takes over, or null.
  [[nodiscard]] EntryPtr admit(const ArraySpec& spec) const;
  /// An empty entry for a free name. Handles to a removed array of this name and type work again.
  EntryPtr insert(SpecPtr spec);
  void erase(const EntryPtr& entry);
  /// Gives an entry a spec of the same name and type.
  void respecify(Entry& entry, SpecPtr spec);
  /// In an HDF5 file a name is a dataset or a group, never both.
  void require_no_group_clash(const std::string& name) const;

  /// When the registry goes: a service that outlives it must not reach bound storage.
  void close();
  [[nodiscard]] bool is_closed() const { return closed_; }

  /// Any restore may put back the counters behind Patch::version, whichever names it covers. So
  /// the application's versions can be compared only while this number stays the same.
  std::uint64_t restores = 0;
  /// Set while a restore changes the state, and left set if it stops half-way.
  bool invalid = false;
  std::shared_ptr<LoanCounts> loans = std::make_shared<LoanCounts>();

 private:
  void list_restart_entries(std::string_view prefix, std::vector<Entry*>& list) const;
  EntryPtr revive(const ArraySpec& spec);

  Spaces spaces_;
  Entries entries_;
  std::size_t counted_names_ = 0;
  std::multimap<std::string, std::weak_ptr<Entry>, std::less<>> removed_;
  std::size_t removed_after_sweep_ = 0;
  std::vector<Entry*> restart_entries_;
  std::vector<Entry*> group_entries_;
  bool restart_entries_stale_ = false;
  bool closed_ = false;
};

/// The way from public objects to their insides.
struct Access {
  static const std::shared_ptr<EntryTable>& table(const Registry& registry) {
    return registry.table_;
  }
  /// Throws unless the array exists.
  static const EntryPtr& entry(const AnyArray& array);
  /// Throws unless the array exists in this table.
  static const EntryPtr& entry(const AnyArray& array, const EntryTable& table);
  static const EntryPtr& entry(const AnyPatches& patches);
  static AnyPatches patches(EntryPtr entry) {
    AnyPatches patches;
    patches.entry_ = std::move(entry);
    return patches;
  }
  static AnyArray handle(EntryPtr entry) {
    AnyArray array;
    array.entry_ = std::move(entry);
    return array;
  }
};

/// `wanted`, with the restored attributes that it does not name itself.
SpecPtr claimed_spec(const ArraySpec& wanted, const Entry& restored);

bool is_selected(const Entry& entry, const Selection& selection);

}  // namespace belay::detail
