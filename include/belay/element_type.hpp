#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "belay/export.hpp"

namespace belay {

/// The numbers are stored in files.
enum class Scalar : std::uint8_t {
  byte = 0,  ///< Not a number: never checked, converted or byte-swapped.
  int8 = 1,
  uint8 = 2,
  int16 = 3,
  uint16 = 4,
  int32 = 5,
  uint32 = 6,
  int64 = 7,
  uint64 = 8,
  float32 = 9,
  float64 = 10,
};

BELAY_API std::size_t size_of(Scalar scalar);
BELAY_API std::string_view to_string(Scalar scalar);

/// One member of a struct: `count` scalars in a row at `offset`.
struct Field {
  std::string name{};
  Scalar scalar = Scalar::byte;
  std::size_t offset = 0;
  std::size_t count = 1;

  bool operator==(const Field&) const = default;
};

/// What one element of an array is: a number, a struct of declared fields, or opaque bytes.
class BELAY_API ElementType {
 public:
  ElementType(Scalar scalar = Scalar::byte);
  static ElementType opaque(std::size_t size);
  /// The fields must have distinct names, lie within `size` and not overlap.
  static ElementType compound(std::size_t size, std::vector<Field> fields);

  [[nodiscard]] std::size_t size() const { return size_; }
  /// Scalar::byte for opaque and compound types.
  [[nodiscard]] Scalar scalar() const { return scalar_; }
  /// In the order of their offsets. Empty unless the type is compound.
  [[nodiscard]] const std::vector<Field>& fields() const { return fields_; }

  bool operator==(const ElementType&) const = default;

 private:
  Scalar scalar_;
  std::size_t size_;
  std::vector<Field> fields_;
};

/// For example "float64", "opaque(24)" or "{x: float32, id: int64}".
BELAY_API std::string to_string(const ElementType& type);

/// What belay can save: anything that memcpy can copy, except addresses.
template <class T>
concept Element = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> &&
                  !std::is_member_pointer_v<T> && !std::is_const_v<T> && alignof(T) <= 64;

namespace detail {

template <class T>
constexpr Scalar scalar_of() {
  if constexpr (std::is_enum_v<T> && !std::is_same_v<T, std::byte>) {
    return scalar_of<std::underlying_type_t<T>>();
  } else if constexpr (std::is_same_v<T, float>) {
    return Scalar::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return Scalar::float64;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
    // Plain char is signed on some machines only, and a file must mean the same on all.
    const bool is_signed = std::is_signed_v<T> || std::is_same_v<T, char>;
    switch (sizeof(T)) {
      case 1:
        return is_signed ? Scalar::int8 : Scalar::uint8;
      case 2:
        return is_signed ? Scalar::int16 : Scalar::uint16;
      case 4:
        return is_signed ? Scalar::int32 : Scalar::uint32;
      default:
        return is_signed ? Scalar::int64 : Scalar::uint64;
    }
  } else {
    return Scalar::byte;
  }
}

template <class T>
struct Innermost {
  using Type = std::remove_all_extents_t<T>;
};
template <class T, std::size_t N>
struct Innermost<std::array<T, N>> : Innermost<T> {};
template <class T>
struct Innermost<std::complex<T>> : Innermost<T> {};

}  // namespace detail

/// Describes a member that is a number or an array of numbers. Any other becomes opaque bytes.
template <class Struct, class Member>
Field field(std::string name, Member Struct::* member) {
  const Struct probe{};
  const auto offset =
      reinterpret_cast<const char*>(&(probe.*member)) - reinterpret_cast<const char*>(&probe);
  constexpr Scalar scalar = detail::scalar_of<typename detail::Innermost<Member>::Type>();
  return {std::move(name), scalar, static_cast<std::size_t>(offset),
          sizeof(Member) / size_of(scalar)};
}

/// A struct is opaque bytes until you specialise this:
///
///     template <> struct belay::ElementTraits<Tracer> {
///       static ElementType type() {
///         return ElementType::compound(sizeof(Tracer),
///                                      {field("x", &Tracer::x), field("id", &Tracer::id)});
///       }
///     };
template <class T>
struct ElementTraits {
  static ElementType type() {
    constexpr Scalar scalar = detail::scalar_of<typename detail::Innermost<T>::Type>();
    if (scalar == Scalar::byte) return ElementType::opaque(sizeof(T));
    const std::size_t count = sizeof(T) / size_of(scalar);
    if (count == 1) return scalar;
    return ElementType::compound(sizeof(T), {{"values", scalar, 0, count}});
  }
};

/// With the field names that h5py reads as complex numbers.
template <class T>
  requires(detail::scalar_of<T>() != Scalar::byte)
struct ElementTraits<std::complex<T>> {
  static ElementType type() {
    constexpr Scalar part = detail::scalar_of<T>();
    return ElementType::compound(2 * sizeof(T), {{"r", part, 0}, {"i", part, sizeof(T)}});
  }
};

template <Element T>
ElementType element_type() {
  return ElementTraits<T>::type();
}

}  // namespace belay
