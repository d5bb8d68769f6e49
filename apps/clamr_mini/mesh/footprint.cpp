#include "mesh/footprint.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <belay/error.hpp>

#include "mesh/grid.hpp"

namespace clamr {

void require_memory(const Team& team, double cells) {
  constexpr double bytes_per_cell = 220;  // Two time levels and the step's scratch.
  constexpr double gibibyte = 1 << 30;
  const int ranks_on_node = team.place_on_node().size;

  team.agree([&] {
    const double per_rank = cells / team.size();
    const double needed = per_rank * ranks_on_node * bytes_per_cell;
    const double installed =
        static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    std::string excess;
    if (installed > 0 && needed > installed) {
      excess = fmt::format("need {:.1f} GiB on a node that has {:.1f} GiB", needed / gibibyte,
                           installed / gibibyte);
    } else if (per_rank > max_cells_per_rank) {
      excess = fmt::format("are more than {} for each rank", max_cells_per_rank);
    } else {
      return;
    }
    throw belay::Error(belay::ErrorCode::limit_exceeded,
                       fmt::format("{:.3g} cells {}", cells, excess));
  });
}

}  // namespace clamr
