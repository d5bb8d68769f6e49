#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "belay/array_options.hpp"
#include "belay/element_type.hpp"
#include "belay/export.hpp"

namespace belay {

namespace detail {
class Entry;
struct Access;
}  // namespace detail

/// A handle to a registered array of any type. All calls are local.
///
/// A handle follows its name through resize, replace, swap and rollback, and works again when a
/// rollback brings a removed array back. Copies refer to the same array. A view (a span or a
/// pointer) does not follow: take it anew after any of those.
///
/// An array has rows(), which are saved, then ghost_rows(), which are not, then spare capacity.
/// A row is one element unless the array has a row shape.
class BELAY_API AnyArray {
 public:
  AnyArray() = default;

  /// False for a default-made handle and while the array is removed. Other calls then throw.
  [[nodiscard]] bool exists() const;
  [[nodiscard]] std::string name() const;
  [[nodiscard]] ElementType type() const;
  /// With the default flags filled in.
  [[nodiscard]] ArrayOptions options() const;
  /// Whether the registry owns the storage, as opposed to the application.
  [[nodiscard]] bool owned() const;

  [[nodiscard]] std::uint64_t rows() const;
  /// The number of elements in rows().
  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] std::uint64_t ghost_rows() const;
  /// How many rows, ghosts included, fit without moving.
  [[nodiscard]] std::uint64_t capacity() const;

  /// Keeps the leading rows and zeroes new ones. The values of ghost rows are lost.
  void resize(std::uint64_t rows) const;
  void reserve(std::uint64_t rows) const;
  /// An owned array gets them after its rows, with no defined values. For a bound array, this says
  /// how many of the last rows of its storage are ghosts.
  void set_ghost_rows(std::uint64_t rows) const;
  void set_attribute(const std::string& name, Attribute value) const;
  /// Of restart_data, scratch, kept, zeroed, the two for indices, and own_flag. A rollback undoes a
  /// change between the first two. An array has no checks while it is scratch.
  void change_flags(Flags set, Flags clear = {}) const;

  /// The views of Array<T>, as bytes.
  [[nodiscard]] std::span<const std::byte> read_bytes() const;
  [[nodiscard]] std::span<const std::byte> read_bytes_with_ghosts() const;
  [[nodiscard]] std::span<std::byte> write_bytes() const;
  [[nodiscard]] std::span<std::byte> write_bytes_with_ghosts() const;
  [[nodiscard]] std::span<std::byte> overwrite_bytes(std::uint64_t rows) const;
  [[nodiscard]] std::span<std::byte> ghost_bytes() const;

  bool operator==(const AnyArray&) const = default;

 protected:
  void require_type(const ElementType& type) const;

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::Entry> entry_;
};

/// A typed handle. Take a view once per loop, not once per element.
template <Element T>
class Array : public AnyArray {
 public:
  Array() = default;
  /// Throws ErrorCode::type_mismatch unless `array` holds elements of type T.
  explicit Array(AnyArray array) : AnyArray(std::move(array)) { require_type(element_type<T>()); }

  [[nodiscard]] std::span<const T> read() const { return as<const T>(read_bytes()); }
  [[nodiscard]] std::span<const T> read_with_ghosts() const {
    return as<const T>(read_bytes_with_ghosts());
  }

  /// For changes in place. If a snapshot holds the buffer, the array first moves to a copy.
  [[nodiscard]] std::span<T> write() const { return as<T>(write_bytes()); }
  [[nodiscard]] std::span<T> write_with_ghosts() const { return as<T>(write_bytes_with_ghosts()); }

  /// Resizes to `rows` with undefined values, ghosts too, for you to fill. Never copies.
  [[nodiscard]] std::span<T> overwrite(std::uint64_t rows) const {
    return as<T>(overwrite_bytes(rows));
  }

  /// The ghost rows alone. Never copies or moves the array, even while a snapshot holds it.
  [[nodiscard]] std::span<T> ghosts() const { return as<T>(ghost_bytes()); }

 private:
  template <class To, class Byte>
  static std::span<To> as(std::span<Byte> bytes) {
    return {reinterpret_cast<To*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

}  // namespace belay
