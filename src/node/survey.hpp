#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include <functional>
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

/// What is left of a copy, as far as it concerns the images that are at home on this process: they
/// themselves, and the other parts of the stripes that they are in.
struct Survey {
  using Stripes = std::vector<std::map<int, Offer>>;  ///< Per lane, by parity index.
  struct Kept {
    PartReader reader;
    PartDamage damage;
  };

  /// Collective. Every process reads all of the copy's parts that it has found.
  Survey(const Comm& comm, FileSystem& files, const SlotCopy& copy,
         std::span<const FoundPart> found);
  /// Collective. `home_of` gives the process that wants a rank's image.
  void share(const Comm& comm, const std::function<int(int rank)>& home_of);

  /// Its place in `kept`, if this process has that image with no damaged block.
  [[nodiscard]] std::optional<std::size_t> whole_image(int rank) const;
  [[nodiscard]] Stripes& stripes_of(int rank) {
    return parities_.try_emplace(rank, lanes_).first->second;
  }

  std::vector<Kept> kept;
  std::map<int, Offer> images;  ///< By rank.

 private:
  std::size_t lanes_;
  std::map<int, Stripes> parities_;
  std::map<int, std::size_t> whole_images_;
};

}  // namespace belay::detail
