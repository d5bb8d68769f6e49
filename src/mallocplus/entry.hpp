#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <iosfwd>
#include <memory>
#include <span>
#include <variant>

#include "base/array_spec.hpp"
#include "belay/container_traits.hpp"
#include "mallocplus/loan.hpp"
#include "mallocplus/patch_set.hpp"
#include "mallocplus/spaces.hpp"

namespace belay::detail {

class EntryTable;

inline Space space_of(const ArraySpec& spec) {
  return spec.has(on_device) ? Space::device : Space::host;
}

/// One pair is set.
struct StreamCallbacks {
  std::function<void(std::ostream&)> save;
  std::function<void(std::istream&)> load;
  std::function<void(std::FILE*)> save_file;
  std::function<void(std::FILE*)> load_file;
};

/// Rows that the registry owns.
struct OwnedRows {
  Buffer buffer;
  std::uint64_t rows = 0;
};

/// What stands behind a name and its handles: owned rows, a binding, a stream's callbacks, or
/// patches.
class Entry {
 public:
  SpecPtr spec;
  /// What it was before it last changed between restart data and scratch, if it ever has.
  SpecPtr former_spec;
  EntryTable* table = nullptr;  ///< Null while removed.
  /// Put here by a restore, and waiting for the application to register it.
  bool unclaimed = false;

  std::variant<OwnedRows, std::unique_ptr<Binding>, std::unique_ptr<StreamCallbacks>,
               std::unique_ptr<PatchSet>>
      storage;
  std::uint64_t ghost_rows = 0;
  /// For a stream, what it wrote last time.
  std::uint64_t peak_bytes = 0;
  std::shared_ptr<const Lender> lender;

  [[nodiscard]] bool is_owned() const { return std::holds_alternative<OwnedRows>(storage); }
  /// Throws unless is_owned().
  [[nodiscard]] OwnedRows& owned();
  // Each is null if the storage is of another kind.
  [[nodiscard]] const Buffer& buffer() const;
  [[nodiscard]] Binding* binding() const { return storage_if<Binding>(); }
  [[nodiscard]] StreamCallbacks* stream() const { return storage_if<StreamCallbacks>(); }
  [[nodiscard]] PatchSet* patches() const { return storage_if<PatchSet>(); }

  [[nodiscard]] Space space() const { return space_of(*spec); }
  /// Asks a binding anew.
  [[nodiscard]] std::uint64_t rows();
  [[nodiscard]] std::uint64_t capacity_rows();
  [[nodiscard]] std::byte* data() const;
  [[nodiscard]] std::span<std::byte> saved_bytes() { return bytes(0, rows()); }
  [[nodiscard]] std::span<std::byte> bytes(std::uint64_t first_row, std::uint64_t count) const;
  /// Throws if these are past the limit.
  [[nodiscard]] std::uint64_t bytes_with_ghosts(std::uint64_t rows, std::uint64_t ghosts) const;

  /// Throws unless the application's memory at this address is where the flags say.
  void require_right_space(const void* address);
  /// The same, and waits for the GPU if the host is about to touch managed memory.
  void prepare_access(const void* address);

  /// Moves to a copy if a snapshot holds the buffer.
  void make_writable();
  /// Does all of resize() that can fail, and changes nothing that can be seen.
  void prepare_resize(std::uint64_t rows);
  void resize(std::uint64_t rows);
  void overwrite(std::uint64_t rows);
  void reserve(std::uint64_t rows);
  void set_ghost_rows(std::uint64_t ghosts);

  /// Checks that bound storage can take this many rows, and asks it to make room.
  void prepare_binding(std::uint64_t rows, std::uint64_t ghosts);
  void resize_binding(std::uint64_t rows, std::uint64_t ghosts);

  void note_size() { note_rows(owned().rows + ghost_rows); }
  /// Lets go of the storage, whoever owns it.
  void clear();

  /// A fresh buffer in its space, with at least the room that was reserved.
  [[nodiscard]] Buffer acquire(std::uint64_t bytes) const;

 private:
  template <class Kind>
  [[nodiscard]] Kind* storage_if() const {
    const auto* held = std::get_if<std::unique_ptr<Kind>>(&storage);
    return held != nullptr ? held->get() : nullptr;
  }
  [[nodiscard]] std::uint64_t grown_to(std::uint64_t bytes) const;
  void move_to(std::uint64_t capacity_bytes);
  void note_rows(std::uint64_t rows);

  std::uint64_t reserved_bytes_ = 0;  // So that a reservation outlives a move to a copy.
  const void* examined_ = nullptr;    // The last address that was in the right space.
  bool is_managed_ = false;
};

}  // namespace belay::detail
