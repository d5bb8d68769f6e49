#include "restore/process_grid.hpp"

#include <fmt/format.h>

namespace belay::detail {
namespace {

// Whether both cut only one dimension, and the same.
bool are_slabs_alike(std::span<const int> written, std::span<const int> present) {
  if (written.size() != present.size()) return false;
  int cut = 0;
  for (std::size_t axis = 0; axis < written.size(); ++axis)
    cut += written[axis] > 1 || present[axis] > 1 ? 1 : 0;
  return cut <= 1;
}

}  // namespace

bool is_other_process_grid(std::span<const int> written, std::span<const int> present) {
  return !written.empty() && !present.empty() && !std::ranges::equal(written, present);
}

void refuse_reshaping(const Comm& comm, std::span<const int> written,
                      std::span<const Resizing> arrays) {
  const std::vector<int> present = comm.process_grid();
  Comm::Words totals;
  for (const Resizing& array : arrays)
    totals.push_back(array.entry != nullptr ? static_cast<std::int64_t>(array.entry->rows()) : 0);
  comm.sum(totals);
  comm.agree([&] {
    for (std::size_t at = 0; at < arrays.size(); ++at) {
      const auto& [entry, rows, stored_rows] = arrays[at];
      // An empty array takes what comes. Slabs without ghost cells are rows, which any cut suits.
      if (entry == nullptr || entry->rows() == 0 || entry->rows() == rows ||
          (are_slabs_alike(written, present) &&
           static_cast<std::uint64_t>(totals[at]) == stored_rows))
        continue;
      fail(ErrorCode::schema_mismatch, at_array(entry->spec->name),
           "it was written on a process grid of {}, and on one of {} it would get {} rows for its "
           "{}. If it is a part of a grid, "
           "restart on the same process grid, and use bind_field from then on. If not, see "
           "RestoreOptions::reshaped",
           fmt::join(written, " x "), fmt::join(present, " x "), rows, entry->rows());
    }
  });
}

}  // namespace belay::detail
