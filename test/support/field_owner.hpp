#pragma once

#include <functional>
#include <random>
#include <vector>

#include "belay/belay.hpp"

namespace belay::test {

using Cell = std::vector<std::int64_t>;

/// A code that owns the boxes of a field, each within `ghosts` layers of -1.
class FieldOwner {
 public:
  struct Held {
    BoxInfo info;
    std::vector<double> values;
  };
  using Visit = std::function<void(const Cell&, std::size_t component, double& value)>;

  FieldOwner(Registry& state, const std::string& name, FieldOptions field, int ghost_layers = 1,
             bool allocates = false)
      : options(std::move(field)), ghosts(ghost_layers) {
    const BoxAllocator allocate = [this](std::span<const BoxInfo> wanted) {
      ++allocations;
      take({wanted.begin(), wanted.end()});
    };
    const auto list = [this](FieldBoxes<double>& out) {
      for (Held& held : boxes) {
        out.add({held.info.origin, held.info.shape, held.values.data(), ghosts, {}, 0, weight});
      }
    };
    state.bind_field<double>(name, options, list, allocates ? allocate : nullptr);
  }

  /// Another for each cell and component, and exact.
  static double value_at(const Cell& cell, std::size_t component, double base) {
    double value = static_cast<double>(component);
    for (const std::int64_t index : cell) value = (value * 256) + static_cast<double>(index + 16);
    return value + base;
  }

  void take(const std::vector<BoxInfo>& wanted) {
    boxes.clear();
    for (const BoxInfo& info : wanted) {
      std::uint64_t count = components();
      for (const std::uint64_t extent : info.shape.extents()) count *= extent + (2UL * ghosts);
      boxes.push_back({info, std::vector<double>(count, -1)});
    }
  }
  void fill(double base) {
    for_each(
        [&](const Cell& cell, std::size_t at, double& value) { value = value_at(cell, at, base); });
  }
  void set(const Cell& where, std::size_t component, double to) {
    for_each([&](const Cell& cell, std::size_t at, double& value) {
      if (cell == where && at == component) value = to;
    });
  }
  /// Whether every cell has its value, and no ghost cell has been written to.
  [[nodiscard]] bool holds(double base) {
    std::int64_t unexplained = 0;
    for (const Held& held : boxes)
      unexplained += std::ssize(held.values) - std::ranges::count(held.values, -1.0);
    bool is_right = true;
    for_each([&](const Cell& cell, std::size_t at, double& value) {
      is_right = is_right && value == value_at(cell, at, base);
      --unexplained;
    });
    return is_right && unexplained == 0;
  }
  [[nodiscard]] std::vector<BoxInfo> infos() const {
    std::vector<BoxInfo> all;
    all.reserve(boxes.size());
    for (const Held& held : boxes) all.push_back(held.info);
    return all;
  }

  void for_each(const Visit& visit) {
    for (Held& held : boxes) for_each_in(held, visit);
  }
  void for_each_in(Held& held, const Visit& visit) const {
    const auto& [origin, shape] = held.info;
    const std::size_t dimensions = shape.dimensions();
    const std::size_t plane = held.values.size() / components();
    Cell cell(dimensions);
    for (std::uint64_t number = 0, count = shape.elements(); number < count; ++number) {
      std::uint64_t place = 0;
      std::uint64_t stride = 1;
      for (std::uint64_t turn = 0, rest = number; turn < dimensions; ++turn) {
        const std::size_t axis = options.column_major ? turn : dimensions - 1 - turn;
        cell[axis] = origin[axis] + static_cast<std::int64_t>(rest % shape[axis]);
        place += ((rest % shape[axis]) + ghosts) * stride;
        stride *= shape[axis] + (2UL * ghosts);
        rest /= shape[axis];
      }
      for (std::size_t at = 0; at < components(); ++at)
        visit(
            cell, at,
            held.values[options.interleaved ? (place * components()) + at : (at * plane) + place]);
    }
  }

  FieldOptions options;
  int ghosts;
  double weight = 1;
  int allocations = 0;
  std::vector<Held> boxes;

 private:
  [[nodiscard]] std::size_t components() const {
    return std::max<std::size_t>(options.components.size(), 1);
  }
};

/// Cuts the domain into at most `count` boxes of any sizes. Neighbours share their nodes.
inline std::vector<BoxInfo> random_cut(const FieldOptions& field, int count,
                                       std::mt19937_64& random) {
  const std::size_t dimensions = field.domain.dimensions();
  Cell first(dimensions);
  std::ranges::copy(field.first_cell.indices(), first.begin());
  std::vector<BoxInfo> boxes{{CellIndex(first), field.domain}};
  for (int turn = 1; turn < count; ++turn) {
    BoxInfo& whole = boxes[random() % boxes.size()];
    const std::size_t axis = random() % dimensions;
    const std::uint64_t shared = !field.nodal.empty() && field.nodal[axis] ? 1 : 0;
    if (whole.shape[axis] < 2 + shared) continue;
    const std::uint64_t at = 1 + (random() % (whole.shape[axis] - 1 - shared));
    Cell origin(whole.origin.indices().begin(), whole.origin.indices().end());
    std::vector<std::uint64_t> lower(whole.shape.extents().begin(), whole.shape.extents().end());
    std::vector<std::uint64_t> upper = lower;
    origin[axis] += static_cast<std::int64_t>(at);
    upper[axis] -= at;
    lower[axis] = at + shared;
    whole.shape = Shape(lower);
    boxes.push_back({CellIndex(origin), Shape(upper)});
  }
  return boxes;
}

/// What one of `size` ranks gets of the boxes, if all draw the same numbers.
inline std::vector<BoxInfo> random_share(const std::vector<BoxInfo>& boxes, int me, int size,
                                         std::mt19937_64& random) {
  std::vector<BoxInfo> mine;
  for (const BoxInfo& box : boxes) {
    if (static_cast<int>(random() % size) == me) mine.push_back(box);
  }
  return mine;
}

}  // namespace belay::test
