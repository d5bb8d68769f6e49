#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "belay/array_options.hpp"
#include "belay/element_type.hpp"
#include "encode/block_kernel.hpp"

namespace belay::detail {

/// An array's checks in the form that a block kernel takes.
struct LaneRange {
  Lane lane = Lane::none;
  double min = 0;
  double max = 0;
};

/// Lane::none if the kernels cannot check this type, which leaves first_out_of_range.
LaneRange lane_range(const ElementType& type, const Checks& checks);

/// Calls `visit` for each numeric field, with its exact bounds as the bytes of two such numbers.
void for_each_range(
    const ElementType& type, const Checks& checks,
    const std::function<void(const Field&, std::uint64_t min, std::uint64_t max)>& visit);

/// The first of these whole elements with a number outside the range. With `step`, it looks only at
/// every that-many-th, and counts only those.
std::optional<std::uint64_t> first_out_of_range(const ElementType& type, const Checks& checks,
                                                std::span<const std::byte> elements,
                                                std::size_t step = 1);

/// The first of these cells with an element that fails. A cell has one for each of the checks.
std::optional<std::uint64_t> first_bad_cell(const ElementType& type, std::span<const Checks> checks,
                                            std::span<const std::byte> cells);

/// Sets the mark of each such cell, and leaves the others.
void mark_bad_cells(const ElementType& type, std::span<const Checks> checks, const std::byte* cells,
                    std::span<std::uint8_t> marks);

struct BadNumber {
  std::string problem;  ///< Such as "is NaN" or "has x = -1, below 0".
  double value = 0;
};

/// The first in an element that is out of range.
BadNumber describe_out_of_range(const ElementType& type, const Checks& checks,
                                const std::byte* element);

}  // namespace belay::detail
