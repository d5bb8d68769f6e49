#include "restore/partition.hpp"

#include <algorithm>
#include <vector>

namespace belay::detail {

RowRange even_share(std::uint64_t rows, std::uint64_t granule, int rank, int ranks) {
  const std::uint64_t granules = rows / granule;
  const auto start_of = [&](std::uint64_t share) {
    if (share == static_cast<std::uint64_t>(ranks)) return rows;
    return ((granules / ranks * share) + std::min(share, granules % ranks)) * granule;
  };
  return {start_of(rank), start_of(rank + 1) - start_of(rank)};
}

std::map<std::string, AskedCut> line_up(const Comm& comm,
                                        const std::map<std::string, std::uint64_t>& rows) {
  if (rows.empty()) return {};
  // Capped, so that an absurd count shows as a wrong total and cannot wrap round to the right one.
  const std::uint64_t cap = INT64_MAX / comm.size();
  std::vector<std::int64_t> totals;
  totals.reserve(rows.size());
  for (const auto& [key, count] : rows)
    totals.push_back(static_cast<std::int64_t>(std::min(count, cap)));
  std::vector<std::int64_t> firsts = totals;
  comm.sum_below(firsts);
  comm.sum(totals);
  std::map<std::string, AskedCut> cuts;
  for (const auto& [key, count] : rows) {
    const std::size_t at = cuts.size();
    cuts[key] = {{static_cast<std::uint64_t>(firsts[at]), count},
                 static_cast<std::uint64_t>(totals[at])};
  }
  return cuts;
}

}  // namespace belay::detail
