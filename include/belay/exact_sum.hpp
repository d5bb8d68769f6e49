#pragma once

#include <mpi.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "belay/export.hpp"

namespace belay {

namespace detail {
struct SumAccess;
}

/// A sum of doubles that is rounded only once, when it is read. So it does not depend on the order
/// of the terms or on how they are spread over ranks. All calls but total() are local.
class BELAY_API ExactSum {
 public:
  void add(double term);
  /// Several times faster than one call per term.
  void add(std::span<const double> terms);
  void add(const ExactSum& other);

  /// The nearest double. NaN if a term was NaN, or if infinities of both signs were added.
  [[nodiscard]] double value() const;
  /// Collective: the value of all ranks' sums together.
  [[nodiscard]] double total(MPI_Comm comm) const;

 private:
  friend struct detail::SumAccess;
  static constexpr std::size_t digit_count = 68;
  void carry();

  // Digits of 32 bits with room for carries, then counts of NaN, +infinity and -infinity.
  std::array<std::int64_t, digit_count + 3> words_{};
  std::uint32_t adds_since_carry_ = 0;
};

}  // namespace belay
