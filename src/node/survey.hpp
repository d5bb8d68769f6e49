#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "comm/exchange.hpp"
#include "node/part_reader.hpp"
#include "node/slot.hpp"

namespace belay::detail {

/// A part that some rank has found and checked.
struct Offer {
  int keeper = 0;
  std::size_t source = 0;  ///< Its place in the keeper's Survey::kept.
  ImageFacts image{};      ///< If it is an image.
  int parity_index = 0;
  std::vector<ImageFacts> sources{};  ///< If it is parity.
  std::vector<std::uint64_t> damaged{};

  [[nodiscard]] bool has(std::uint64_t block) const {
    return !std::ranges::binary_search(damaged, block);
  }
};

/// What is left of a copy, as far as it concerns this rank: its own image, and the other parts
/// of the stripes that the image is in.
struct Survey {
  /// Collective. Every rank reads all of the copy's parts that it looks after.
  Survey(const NodeSetting& setting, const SlotCopy& copy, std::span<const FoundPart> found);

  std::vector<PartReader> kept;
  std::map<int, Offer> images;                 ///< By rank.
  std::vector<std::map<int, Offer>> parities;  ///< Per lane, by parity index.
  /// This rank's parts are undamaged, and are what and where a save would make them now.
  bool is_in_order = false;
  /// Its place in `kept`, if this rank has its own image with no damaged block.
  std::optional<std::size_t> own_image;

 private:
  void share(const Comm& comm, std::vector<Letter> letters);
};

}  // namespace belay::detail
