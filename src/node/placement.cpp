#include "node/placement.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "comm/transfer.hpp"
#include "encode/block_pass.hpp"

namespace belay::detail {
namespace {

using Group = std::vector<std::vector<int>>;  // The ranks of each of its nodes.

// Consecutive nodes form a group, and the last group takes those that are left over.
Group group_around(std::span<const int> node_of, int width, int rank) {
  const int nodes = std::ranges::max(node_of) + 1;
  const int first = std::min(node_of[rank] / width, (nodes / width) - 1) * width;
  Group group(nodes - first < 2 * width ? nodes - first : width);
  for (int other = 0; other < std::ssize(node_of); ++other) {
    const int position = node_of[other] - first;
    if (position >= 0 && position < std::ssize(group)) group[position].push_back(other);
  }
  return group;
}

}  // namespace

// A stripe starts at every node of the group and for every layer, which is the n-th rank of each
// node. It takes one lane from each of the next K nodes, and leaves parity on the M after those.
Placement place(std::span<const int> node_of, Redundancy scheme, int rank) {
  Placement placement{scheme, {}, {}};
  if (scheme.parity == 0) return placement;
  const Group group = group_around(node_of, scheme.data + scheme.parity, rank);
  const std::size_t layers = std::ranges::max(group, {}, &std::vector<int>::size).size();
  for (std::size_t layer = 0; layer < layers; ++layer) {
    for (std::size_t start = 0; start < group.size(); ++start) {
      std::vector<int> sources(scheme.data, no_rank);
      for (int lane = 0; lane < scheme.data; ++lane) {
        const auto& node = group[(start + lane) % group.size()];
        if (layer < node.size()) sources[lane] = node[layer];
      }
      if (std::ranges::max(sources) == no_rank) continue;
      const auto my_lane = static_cast<int>(std::ranges::find(sources, rank) - sources.begin());
      for (int index = 0; index < scheme.parity; ++index) {
        const auto& node = group[(start + scheme.data + index) % group.size()];
        const int holder = node[layer % node.size()];
        if (holder == rank) placement.duties.push_back({index, sources});
        if (my_lane < scheme.data) placement.feeds.push_back({my_lane, holder});
      }
    }
  }
  return placement;
}

Redundancy fit(Redundancy asked, int nodes) {
  const int parity = std::min(asked.parity, nodes - 1);
  return {parity == 0 ? 1 : std::min(asked.data, nodes - parity), parity};
}

std::optional<std::string> misfit_warning(Redundancy asked, int nodes) {
  if (asked.parity == 0 || asked.data + asked.parity <= nodes) return std::nullopt;
  const Redundancy used = fit(asked, nodes);
  const std::string survives =
      used.parity == 0 ? "but not the loss of its node"
                       : fmt::format("and the loss of any {} of its nodes", used.parity);
  return fmt::format(
      "the redundancy {} needs {} nodes, and this job has {}. The node level uses {} instead, "
      "which survives a killed job {}",
      name_of(asked), asked.data + asked.parity, nodes, name_of(used), survives);
}

std::string name_of(Redundancy scheme) {
  if (scheme.parity == 0) return "none";
  if (scheme.data == 1 && scheme.parity == 1) return "partner";
  return fmt::format("{}+{}", scheme.data, scheme.parity);
}

std::size_t piece_bytes_for(Redundancy scheme, std::uint64_t buffer_bytes) {
  constexpr std::uint64_t most_blocks = 4;
  const std::uint64_t buffers = (transfer_window * scheme.data * (scheme.parity + 1)) + 1;
  return std::clamp<std::uint64_t>(buffer_bytes / buffers / block_bytes, 1, most_blocks) *
         block_bytes;
}

ImageLane::ImageLane(std::uint64_t image_bytes, int lanes, int lane) {
  const std::uint64_t longest = (block_count(image_bytes) + lanes - 1) / lanes * block_bytes;
  offset = longest * lane;
  bytes = offset < image_bytes ? std::min(longest, image_bytes - offset) : 0;
}

std::size_t ImageLane::clip(std::uint64_t from, std::size_t length) const {
  return from < bytes ? std::min<std::uint64_t>(length, bytes - from) : 0;
}

}  // namespace belay::detail
