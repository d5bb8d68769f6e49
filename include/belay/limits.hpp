#pragma once

#include <cstddef>
#include <cstdint>

/// Past any of these, a call fails at once with ErrorCode::limit_exceeded.
namespace belay::limits {

/// A name of patches has at most 1,018, since files add "/table" to it.
inline constexpr std::size_t name_bytes = 1024;
/// Names in a registry. A name of patches counts as two, and a field as three.
inline constexpr std::size_t arrays = 100'000;
inline constexpr std::size_t dimensions = 16;  ///< The rows count as one.
inline constexpr std::size_t fields = 256;
inline constexpr std::size_t element_bytes = std::size_t{1} << 20;
inline constexpr std::uint64_t array_bytes = std::uint64_t{1} << 46;  ///< On one rank: 64 TiB.
inline constexpr std::size_t attribute_bytes = 32'768;  ///< Of one array or snapshot, in all.
inline constexpr std::uint64_t patches = std::uint64_t{1} << 30;  ///< Of one name on one rank.
inline constexpr std::size_t patch_dimensions = 6;
inline constexpr std::size_t patch_element_bytes = std::size_t{1} << 16;
inline constexpr std::size_t field_dimensions = 5;
inline constexpr std::uint64_t field_cells = INT64_MAX;  ///< Of a domain.
/// All components of a cell have at most patch_element_bytes.
inline constexpr std::size_t field_components = 4096;
inline constexpr int ranks = 1 << 24;
inline constexpr int threads = 256;
inline constexpr std::int64_t step = std::int64_t{1} << 62;

}  // namespace belay::limits
