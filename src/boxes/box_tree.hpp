#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/field_spec.hpp"

namespace belay::detail {

/// A region of one of the caller's boxes.
struct BoxPart {
  Region region;
  std::uint64_t box = 0;
};

/// Finds the parts that meet a region. It is quick if they are roughly in the order of their
/// origins, since it only puts bounds around runs of neighbours.
class BoxTree {
 public:
  explicit BoxTree(std::vector<BoxPart> parts = {});

  [[nodiscard]] const std::vector<BoxPart>& parts() const { return parts_; }
  [[nodiscard]] std::uint64_t cells() const;

  /// Calls `visit(part)` in their order, for those from number `first` on.
  template <class Visit>
  void for_each_meeting(const Region& region, Visit&& visit, std::size_t first = 0) const {
    descend(region, visit, first, bounds_.size(), 0);
  }

  /// The first cell of the region that no part has. The parts must not overlap.
  [[nodiscard]] std::optional<Coordinates> first_gap(Region region) const;

 private:
  static constexpr std::size_t fan_bits = 2;

  template <class Visit>
  void descend(const Region& region, Visit& visit, std::size_t first, std::size_t depth,
               std::size_t parent) const {
    const std::size_t count = depth == 0 ? parts_.size() : bounds_[depth - 1].size();
    const std::size_t end = std::min(count, (parent + 1) << fan_bits);
    for (std::size_t at = std::max(parent << fan_bits, first >> (fan_bits * depth)); at < end;
         ++at) {
      if (depth == 0) {
        if (parts_[at].region.meets(region)) visit(parts_[at]);
      } else if (bounds_[depth - 1][at].meets(region)) {
        descend(region, visit, first, depth - 1, at);
      }
    }
  }

  std::vector<BoxPart> parts_;
  std::vector<std::vector<Region>> bounds_;  // Of the parts, then of those bounds, and so on.
};

/// Told of each two boxes that overlap, the earlier first.
using OverlapHandler = std::function<void(std::uint64_t first, std::uint64_t second)>;

/// The same cells, each just once: it goes to the last of the parts that have it.
BoxTree without_overlaps(std::vector<BoxPart> parts, const OverlapHandler& on_overlap = {});

/// The regions, in their order, that make up these cells of `whole`, counted row by row.
std::vector<Region> regions_of_run(const Region& whole, std::uint64_t first, std::uint64_t count);

}  // namespace belay::detail
