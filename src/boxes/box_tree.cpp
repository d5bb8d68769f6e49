#include "boxes/box_tree.hpp"

namespace belay::detail {
namespace {

void add_rest(Region region, const Region& taken, std::vector<Region>& rest) {
  if (!region.meets(taken)) return rest.push_back(region);
  for (std::size_t axis = 0; axis < region_axes; ++axis) {
    if (region.low[axis] < taken.low[axis]) {
      rest.emplace_back(region).high[axis] = taken.low[axis];
      region.low[axis] = taken.low[axis];
    }
    if (region.high[axis] > taken.high[axis]) {
      rest.emplace_back(region).low[axis] = taken.high[axis];
      region.high[axis] = taken.high[axis];
    }
  }
}

}  // namespace

BoxTree::BoxTree(std::vector<BoxPart> parts) : parts_(std::move(parts)) {
  constexpr std::size_t fan = 1U << fan_bits;
  for (std::size_t count = parts_.size(); count > fan; count = bounds_.back().size()) {
    std::vector<Region> bounds;
    bounds.reserve((count / fan) + 1);
    for (std::size_t at = 0; at < count; ++at) {
      const Region& below = bounds_.empty() ? parts_[at].region : bounds_.back()[at];
      at % fan == 0 ? bounds.push_back(below) : bounds.back().include(below);
    }
    bounds_.push_back(std::move(bounds));
  }
}

std::uint64_t BoxTree::cells() const {
  std::uint64_t total = 0;
  for (const BoxPart& part : parts_) total += part.region.cells();
  return total;
}

std::optional<Coordinates> BoxTree::first_gap(Region region) const {
  const auto is_covered = [&](const Region& asked) {
    std::uint64_t found = 0;
    for_each_meeting(asked,
                     [&](const BoxPart& part) { found += part.region.within(asked).cells(); });
    return found == asked.cells();
  };
  if (is_covered(region)) return std::nullopt;
  for (std::size_t axis = 0; axis < region_axes; ++axis) {
    while (region.extent(axis) > 1) {
      Region lower = region;
      lower.high[axis] = region.low[axis] + (region.extent(axis) / 2);
      (is_covered(lower) ? region.low : region.high)[axis] = lower.high[axis];
    }
  }
  return region.low;
}

BoxTree without_overlaps(std::vector<BoxPart> parts, const OverlapHandler& on_overlap) {
  BoxTree all(std::move(parts));
  std::optional<std::vector<BoxPart>> kept;  // Nothing, until two overlap.
  std::vector<Region> own;
  std::vector<Region> rest;
  for (std::size_t at = 0; at < all.parts().size(); ++at) {
    const BoxPart& part = all.parts()[at];
    own.assign(1, part.region);
    const auto give_way = [&](const BoxPart& later) {
      if (on_overlap) on_overlap(part.box, later.box);
      if (!kept) kept.emplace(all.parts().data(), &part);
      rest.clear();
      for (const Region& region : own) add_rest(region, later.region, rest);
      std::swap(own, rest);
    };
    all.for_each_meeting(part.region, give_way, at + 1);
    if (!kept) continue;
    for (const Region& region : own) kept->push_back({region, part.box});
  }
  return kept ? BoxTree(std::move(*kept)) : std::move(all);
}

std::vector<Region> regions_of_run(const Region& whole, std::uint64_t first, std::uint64_t count) {
  std::vector<Region> regions;
  // Each turn takes the largest region that starts at `first`.
  while (count > 0) {
    Region& region = regions.emplace_back();
    region.low = whole.cell_at(first);
    std::uint64_t taken = 1;
    bool is_whole = true;
    for (std::size_t axis = region_axes; axis-- > 0;) {
      const std::uint64_t extent =
          is_whole ? std::min(whole.high[axis] - region.low[axis], count / taken) : 1;
      region.high[axis] = region.low[axis] + extent;
      taken *= extent;
      is_whole = is_whole && extent == whole.extent(axis);
    }
    first += taken;
    count -= taken;
  }
  return regions;
}

}  // namespace belay::detail
