#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "comm/comm.hpp"
#include "io/store.hpp"

namespace belay::detail {

/// A rank's share of `rows`, cut at multiples of `granule`. Shares differ by at most one granule.
RowRange even_share(std::uint64_t rows, std::uint64_t granule, int rank, int ranks);

/// The rows that a rank has asked for, within all that the ranks have asked for.
struct AskedCut {
  RowRange mine;
  std::uint64_t total = 0;
};

/// Collective. All ranks give the same keys.
std::map<std::string, AskedCut> line_up(const Comm& comm,
                                        const std::map<std::string, std::uint64_t>& rows);

}  // namespace belay::detail
