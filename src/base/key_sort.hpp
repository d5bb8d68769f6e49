#pragma once

#include <cstdint>
#include <vector>

namespace belay::detail {

struct KeyedPlace {
  std::uint64_t key;
  std::uint64_t place;
};

/// Stable, and in linear time. `spare` is working space.
void sort_by_key(std::vector<KeyedPlace>& items, std::vector<KeyedPlace>& spare);

}  // namespace belay::detail
