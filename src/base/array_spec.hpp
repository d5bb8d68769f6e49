#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/field_spec.hpp"
#include "belay/array_options.hpp"
#include "belay/element_type.hpp"
#include "belay/patches.hpp"

namespace belay::detail {

inline constexpr Flags own_flags{(own_flag<11>.bits << 1U) - own_flag<0>.bits};

struct PatchGeometry {
  std::size_t dimensions = 0;  ///< 0 for anything but a name of patches.
  Shape ghosts{};              ///< Of patches that the registry owns. Not stored in files.

  bool operator==(const PatchGeometry&) const = default;
};

/// All that describes an array except its size. Immutable, and shared by the registry and
/// snapshots.
struct ArraySpec {
  std::string name;
  ElementType type;
  ArrayOptions options;  ///< Valid, with the default flags filled in.
  bool is_stream = false;
  std::uint64_t row_elements = 1;
  std::uint64_t row_bytes = 1;
  std::uint64_t fingerprint = 0;  ///< A hash of signature(), good within one job.
  PatchGeometry patches{};        ///< For patches, a row is one element.
  FieldPtr field{};               ///< Of a field, and of the arrays that it is stored as.

  [[nodiscard]] bool has(Flags flags) const { return options.flags.has(flags); }
  [[nodiscard]] bool is_checked() const;
  /// Of the elements in one plane of a field, or of any others. If there are several, they apply to
  /// the elements in turn.
  [[nodiscard]] std::span<const Checks> checks_of(std::size_t plane) const {
    if (!field) return {&options.checks, 1};
    return field->has_mixed_lanes() ? field->checks() : field->checks().subspan(plane, 1);
  }
  /// Whether the bytes of one mean the same in the other.
  [[nodiscard]] bool stores_like(const ArraySpec& other) const;
  /// Throws if this many rows are past the limit for one rank.
  [[nodiscard]] std::uint64_t bytes_of(std::uint64_t rows) const;
  /// For example "partitioned float64[3]".
  [[nodiscard]] std::string describe() const;
  /// For example "patch 7", or "the box at (0, 16)".
  [[nodiscard]] std::string patch_name(std::uint64_t key) const;
  /// All that ranks must agree on, as text.
  [[nodiscard]] std::string signature() const;
};

using SpecPtr = std::shared_ptr<const ArraySpec>;

/// Throws for anything that is invalid or past a limit, so readers can use it on what a file
/// claims.
SpecPtr make_spec(std::string name, ElementType type, ArrayOptions options, bool is_stream = false,
                  FieldPtr field = {});

SpecPtr make_patch_spec(std::string name, ElementType type, ArrayOptions options,
                        const PatchGeometry& geometry, FieldPtr field = {});
/// The same name and type with other options.
SpecPtr with_options(const ArraySpec& spec, ArrayOptions options);

/// Requires UTF-8 of bounded length, not empty and without control characters.
void validate_label(std::string_view label, std::string_view what);
void validate_attributes(const Attributes& attributes);

/// "replicated", "partitioned", "keyed" or "rank-local".
std::string_view distribution_name(Flags flags);

}  // namespace belay::detail
