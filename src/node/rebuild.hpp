#pragma once

#include <map>
#include <vector>

#include "comm/transfer.hpp"
#include "encode/parity.hpp"
#include "node/survey.hpp"

namespace belay::detail {

/// Gathers one image for each process from wherever its blocks are left, and decodes those that are
/// not.
class Rebuild {
 public:
  /// Collective. Changes nothing. Throws ErrorCode::damaged if any image has lost too much. With
  /// no_rank, this process only serves the others.
  Rebuild(const Comm& comm, const SlotCopy& copy, Survey& survey, int rank,
          std::uint64_t buffer_bytes, const std::filesystem::path& shown_path);

  /// Of this process's image.
  [[nodiscard]] std::uint64_t decoded_bytes() const { return decoded_bytes_; }

  /// Collective. `header` lacks only the size. Verifies the image against its digest. `image` is
  /// null
  /// for no_rank.
  void run(PartWriter* image, PartHeader header);

 private:
  using Inputs = std::vector<int>;  // Pieces of a stripe. None: the block is simply copied.
  struct Run {
    int lane;
    std::uint64_t first_row;
    std::uint64_t rows;
    Inputs inputs;
  };

  void plan(int rank, std::uint64_t buffer_bytes, const std::filesystem::path& shown_path);
  [[nodiscard]] std::optional<Inputs> inputs_for(int lane, std::uint64_t row) const;
  [[nodiscard]] std::vector<Parcel> pieces_of(const Run& run) const;
  [[nodiscard]] ImageLane lane_of(const ImageFacts& image, int lane) const {
    return {image.bytes, scheme_.data, lane};
  }
  [[nodiscard]] const std::vector<ImageFacts>& sources_of(int lane) const {
    return (*stripes_)[lane].begin()->second.sources;
  }
  void write_run(const Run& run, std::span<std::byte* const> pieces, PartWriter& image);

  Comm comm_;
  Redundancy scheme_;
  Survey& survey_;
  const Survey::Stripes* stripes_ = nullptr;
  ImageFacts mine_;
  std::vector<Run> runs_;
  std::map<std::pair<int, Inputs>, StripeFormula> formulas_;
  std::vector<std::byte> decoded_;
  std::uint64_t decoded_bytes_ = 0;
};

}  // namespace belay::detail
