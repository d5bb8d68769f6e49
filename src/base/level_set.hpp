#pragma once

#include <array>
#include <cstddef>

#include "belay/snapshot_info.hpp"

namespace belay::detail {

inline constexpr std::array all_levels{Level::device, Level::memory, Level::node, Level::disk};

template <class T>
struct PerLevel {
  std::array<T, all_levels.size()> values{};

  T& operator[](Level level) { return values[static_cast<std::size_t>(level)]; }
  const T& operator[](Level level) const { return values[static_cast<std::size_t>(level)]; }
};

struct LevelSet : PerLevel<bool> {
  [[nodiscard]] bool any() const { return values != decltype(values){}; }
  LevelSet& operator|=(const LevelSet& other) {
    for (const Level level : all_levels) (*this)[level] = (*this)[level] || other[level];
    return *this;
  }
};

}  // namespace belay::detail
