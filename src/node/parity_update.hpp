#pragma once

#include <memory>
#include <vector>

#include "comm/transfer.hpp"
#include "encode/parity.hpp"
#include "node/slot.hpp"

namespace belay::detail {

/// Brings the parity of a slot up to date with its images. Sources send the checksums of their
/// lanes, holders answer which rows they lack, and only those travel. Call the steps in order.
class ParityUpdate {
 public:
  ParityUpdate(const NodeSetting& setting, std::shared_ptr<Slot> slot, const SlotCopy& copy,
               bool full);

  void swap_checksums(const Comm& comm);
  /// Local. Reserves the parity parts.
  void choose_rows();
  void send_rows(const Comm& comm);

 private:
  struct Stripe {
    StripeFormula formula;
    std::vector<ImageLane> lanes{};
    std::vector<std::vector<std::uint64_t>> checksums{};  // Per lane.
    std::string lacks{};                                  // A flag per row.

    [[nodiscard]] std::uint64_t origin_of(std::uint64_t row) const;
  };
  struct Step {
    std::size_t duty;
    std::uint64_t first_row;
    std::uint64_t rows;
  };

  void swap_choices(const Comm& comm);
  [[nodiscard]] TransferPlan plan();
  [[nodiscard]] ImageLane own_lane(int lane) const;
  void encode_row(std::size_t duty, std::uint64_t row, std::span<std::byte* const> blocks);

  const NodeSetting& setting_;
  std::shared_ptr<Slot> slot_;
  SlotCopy copy_;
  bool full_;
  std::vector<int> sources_;  // Of all duties in a row, without the absent.
  std::vector<std::string> letters_;
  std::vector<Stripe> stripes_;
  std::vector<Step> steps_;
  std::vector<std::byte> encoded_;
};

}  // namespace belay::detail
