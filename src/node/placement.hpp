#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "belay/options.hpp"

// Who protects whom; see docs/node.md. Nothing here communicates.

namespace belay::detail {

inline constexpr int no_rank = -1;

/// A parity part that a rank holds.
struct Duty {
  int parity_index = 0;
  std::vector<int> sources;  ///< Lane j comes from sources[j], which may be no_rank.
};

/// A lane of a rank's image, and one of the ranks that hold parity of it.
struct Feed {
  int lane = 0;
  int holder = 0;
};

/// One rank's share. Between any two ranks, feeds and duties are in the same order.
struct Placement {
  Redundancy scheme;
  std::vector<Duty> duties;
  std::vector<Feed> feeds;
};

/// `node_of` numbers the nodes from 0 without gaps, and there are enough of them for `scheme`.
Placement place(std::span<const int> node_of, Redundancy scheme, int rank);

/// The scheme that survives the most of what was asked for, in the least space.
Redundancy fit(Redundancy asked, int nodes);
/// What to tell the user, if the nodes are too few.
std::optional<std::string> misfit_warning(Redundancy asked, int nodes);
/// "none", "partner" or "K+M".
std::string name_of(Redundancy scheme);

/// Whole blocks, so that a rank's buffers for a transfer stay within `buffer_bytes` if they can.
std::size_t piece_bytes_for(Redundancy scheme, std::uint64_t buffer_bytes);

/// A run of whole blocks of an image, but for the image's last one.
struct ImageLane {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  ImageLane(std::uint64_t image_bytes, int lanes, int lane);
  /// How much of this range of the lane exists. The rest counts as zeros.
  [[nodiscard]] std::size_t clip(std::uint64_t from, std::size_t length) const;
};

}  // namespace belay::detail
