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

/// The first of these whole elements with a number outside the range.
std::optional<std::uint64_t> first_out_of_range(const ElementType& type, const Checks& checks,
                                                std::span<const std::byte> elements);

/// What is wrong with an element that is out of range, such as "is NaN" or "has x = -1, below 0".
std::string describe_out_of_range(const ElementType& type, const Checks& checks,
                                  const std::byte* element);

}  // namespace belay::detail
