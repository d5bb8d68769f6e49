#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "belay/attributes.hpp"

namespace belay {

struct ArrayOptions;

/// What an array is for. Combine with `|`. Flags belong to the name, not to the storage.
struct Flags {
  std::uint32_t bits = 0;  ///< Stored in files.

  /// Whether all of `other` are set.
  [[nodiscard]] constexpr bool has(Flags other) const { return (bits & other.bits) == other.bits; }
  friend constexpr Flags operator|(Flags a, Flags b) { return {a.bits | b.bits}; }
  bool operator==(const Flags&) const = default;
  /// Lets flags stand alone where options are asked for.
  operator ArrayOptions() const;
};

inline constexpr Flags restart_data{1U << 0};  ///< In every snapshot. The default.
inline constexpr Flags scratch{1U << 1};       ///< Never saved, and left alone by a rollback.

/// This rank's slice of one global array. The default for arrays.
inline constexpr Flags partitioned{1U << 2};
/// The same on all ranks, which every snapshot verifies. The default for single variables.
inline constexpr Flags replicated{1U << 3};
/// Meaningful to one rank only, so not restored on another rank count. The default for streams.
inline constexpr Flags rank_local{1U << 4};

/// A rollback leaves it alone; a restart restores it. For remedies and retry counters.
inline constexpr Flags kept{1U << 5};
/// A rollback restores its size and fills it with zeros; a restart restores it.
inline constexpr Flags zeroed{1U << 6};

/// Snapshots hold the array's buffer instead of a copy. Only for arrays that the registry owns.
/// A view for writing is then good only until the next snapshot.
inline constexpr Flags by_reference{1U << 7};

/// Holds row numbers on this rank. Reordering renumbers them, and they cannot be repartitioned.
inline constexpr Flags local_index{1U << 8};
/// Holds row numbers in the global array, which mean the same on any rank count.
inline constexpr Flags global_index{1U << 9};

/// Lives on the GPU, so its views are device pointers. A checkpoint restores to either place.
inline constexpr Flags on_device{1U << 10};

/// Patches, in place of the three distributions above. belay sets it.
inline constexpr Flags keyed{1U << 11};

/// Scratch, except that Service::snapshot_group saves it and rollback_group restores it.
inline constexpr Flags group_only{1U << 13};
/// Number N of twelve flags that mean nothing to belay, for a Selection of arrays. Files lack them.
template <unsigned N>
  requires(N < 12)
inline constexpr Flags own_flag{1U << (16 + N)};

/// The closed range in which every number of an array must lie. NaN lies in none.
struct Checks {
  bool enabled = false;
  double min = -std::numeric_limits<double>::max();
  double max = std::numeric_limits<double>::max();

  bool operator==(const Checks&) const = default;
};

inline constexpr Checks finite{.enabled = true};
inline constexpr Checks non_negative{.enabled = true, .min = 0};
/// At least the smallest normal number, so that it means the same when denormals are flushed.
inline constexpr Checks positive{.enabled = true, .min = std::numeric_limits<double>::min()};
constexpr Checks within(double min, double max) { return {true, min, max}; }

struct ArrayOptions {
  /// Partitioned arrays of one layout have the same number of rows on a rank, and are cut alike.
  /// Patches of one layout have the same keys on a rank, and are dealt out alike.
  std::string layout{};
  Flags flags{};
  /// Run on every step, on every numeric field, ghost rows aside.
  Checks checks{};
  /// The dimensions after the first: {3} makes an array of rows x 3.
  std::vector<std::uint64_t> row_shape{};
  /// A layout is cut only at multiples of the granule of each of its arrays.
  std::uint64_t granule = 1;
  /// For an index array: the layout whose rows it numbers. Its own, if empty.
  std::string indexes{};
  Attributes attributes{};
};

inline Flags::operator ArrayOptions() const { return {.flags = *this}; }

}  // namespace belay
