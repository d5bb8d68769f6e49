#pragma once

#include "gpu/device.hpp"

namespace clamr {

/// Adds up one term for each cell on the GPU, in rounds that each leave a 32nd as many. The last
/// few come to the host. The order depends on the count alone.
template <class Sum>
class Reduction {
 public:
  Reduction(belay::Registry& registry, const std::string& name) : sums_(registry, name) {}

  void make_room(Index count) {
    constexpr Index most_rounds = 7;  // Each rounds its share up.
    sums_.make_room(count / (fan - 1) + most_rounds);
  }

  template <class Terms>
  Sum run(Device& device, const Terms& terms, Index count) const {
    Sum* sums = sums_.data();
    Index left = fold(device, terms, count, sums);
    while (left > fan) {
      const Sum* former = sums;
      sums += left;
      left = fold(device, former, left, sums);
    }
    std::array<Sum, fan> last{};
    device.download(last.data(), sums, left);
    Sum total;
    for (const Sum& sum : last) total.add(sum);
    return total;
  }

 private:
  static constexpr Index fan = 32;

  template <class Terms>
  static Index fold(Device& device, Terms terms, Index count, Sum* sums) {
    const Index lanes = (count + fan - 1) / fan;
    device.launch(FoldTask<Terms, Sum>{terms, count, lanes, sums}, lanes);
    return lanes;
  }

  DeviceScratch<Sum> sums_;
};

}  // namespace clamr
