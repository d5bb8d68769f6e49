#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "belay/belay.hpp"

namespace belay::test {

/// A code that owns two-dimensional patches, each within `ghosts` layers of -1.
class PatchOwner {
 public:
  struct Held {
    Shape shape;
    std::vector<double> cells;
    std::uint64_t version = 0;
  };
  using Values = std::map<std::uint64_t, std::pair<std::string, std::vector<double>>>;

  PatchOwner(Registry& state, const std::string& name, int ghost_layers = 1,
             ArrayOptions options = {}, bool allocates = true)
      : ghosts(ghost_layers) {
    const PatchAllocator allocate = [this](std::span<const PatchInfo> wanted) {
      patches.clear();
      for (const auto& [key, shape] : wanted) make(key, shape);
    };
    const auto list = [this](PatchList<double>& out) {
      for (auto held = patches.end(); held != patches.begin();) out.add(view((--held)->first));
    };
    state.bind_patches<double>(name, 2, list, allocates ? allocate : nullptr, std::move(options));
  }

  /// Counts up from `first`.
  void set(std::uint64_t key, const Shape& shape, double first, std::uint64_t version = 0) {
    make(key, shape).version = version;
    for_each_cell(key, [&](double& cell) { cell = first++; });
  }
  Patch<double> view(std::uint64_t key) {
    Held& held = patches.at(key);
    return interior(key, held.shape, held.cells.data(), {ghosts, ghosts}, held.version);
  }
  Values values() {
    Values all;
    for (const auto& [key, held] : patches) {
      auto& its = all[key] = {to_string(held.shape), {}};
      for_each_cell(key, [&](double cell) { its.second.push_back(cell); });
    }
    return all;
  }
  [[nodiscard]] bool has_untouched_ghosts() const {
    return std::ranges::all_of(patches, [](const auto& keyed) {
      const Held& held = keyed.second;
      return std::ranges::count(held.cells, -1.0) + held.shape.elements() == held.cells.size();
    });
  }

  int ghosts;
  std::map<std::uint64_t, Held> patches;

 private:
  Held& make(std::uint64_t key, const Shape& shape) {
    const std::uint64_t cells = (shape[0] + (2UL * ghosts)) * (shape[1] + (2UL * ghosts));
    return patches[key] = {shape, std::vector<double>(cells, -1)};
  }
  template <class Visit>
  void for_each_cell(std::uint64_t key, Visit&& visit) {
    const Patch<double> patch = view(key);
    for (std::uint64_t row = 0; row < patch.shape[0]; ++row) {
      double* const cells = patch.data + (row * patch.strides[0]);
      for (std::uint64_t column = 0; column < patch.shape[1]; ++column) visit(cells[column]);
    }
  }
};

}  // namespace belay::test
