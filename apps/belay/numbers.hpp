#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "belay/inspect.hpp"

// Passes over an array's numbers, in bounded memory.

namespace belay::tool {

using Number = std::variant<std::int64_t, std::uint64_t, double>;

struct Range {
  std::string field;  ///< Empty for plain numbers.
  std::optional<Number> min{};
  std::optional<Number> max{};
  std::uint64_t nans = 0;
};

/// One for each numeric field.
std::vector<Range> ranges_of(CheckpointReader& file, std::size_t array,
                             const ProgressCallback& progress);

struct Difference {
  std::uint64_t index = 0;  ///< Of the element.
  std::string field;
  Number first;
  Number second;
  double size = 0;  ///< Infinite if just one of them is NaN.
};

struct Differences {
  std::uint64_t count = 0;  ///< Of numbers whose bits differ. Padding is not looked at.
  std::optional<Difference> first;
  std::optional<Difference> largest;
};

/// Of two arrays of one type, over the elements that both have.
Differences compare(CheckpointReader& one, std::size_t one_array, CheckpointReader& other,
                    std::size_t other_array, const ProgressCallback& progress);

}  // namespace belay::tool
