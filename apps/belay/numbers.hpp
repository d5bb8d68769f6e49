#pragma once

#include <array>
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
  std::string field;  ///< The component or the struct's field, or both. Empty for plain numbers.
  std::optional<Number> min{};
  std::optional<Number> max{};
  std::uint64_t nans = 0;
};

struct Ranges {
  std::vector<Range> ranges{};  ///< One for each numeric field of each component.
  std::uint64_t bytes = 0;      ///< That were looked at.
};

Ranges ranges_of(CheckpointReader& file, std::size_t array, const ProgressCallback& progress);

struct Difference {
  std::uint64_t part = 0;   ///< As in a Stretch.
  std::uint64_t index = 0;  ///< Its place.
  std::string field;
  Number first;
  Number second;
  double size = 0;  ///< Infinite if just one of them is NaN.
};

struct Differences {
  std::uint64_t count = 0;  ///< Of numbers whose bits differ. Padding is not looked at.
  std::optional<Difference> first;
  std::optional<Difference> largest;
  std::array<std::uint64_t, 2>
      unmatched{};  ///< Elements that only the one has, and only the other.
};

/// Of two arrays of one type, over the elements that both have.
Differences compare(CheckpointReader& one, std::size_t one_array, CheckpointReader& other,
                    std::size_t other_array, const ProgressCallback& progress);

}  // namespace belay::tool
