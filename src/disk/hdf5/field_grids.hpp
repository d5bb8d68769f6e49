#pragma once

#include <memory>
#include <vector>

#include "disk/draft.hpp"

namespace belay::detail {

/// Turns the fields that cover their domains into grids: see base/patch_format.hpp. Each writer
/// gets a range of a grid, as of any other array, and its cells come from the ranks that hold them
/// a few at a time.
class FieldGrids {
 public:
  FieldGrids();
  ~FieldGrids();

  /// Collective. Puts views that have the grids in place of the draft's.
  void add_to(const Comm& comm, Draft& draft);
  /// Whether this array is one of its grids.
  [[nodiscard]] bool has(std::size_t array) const;
  /// Collective, for such an array, from front to back. The blocks with these bytes can then be
  /// read from the view. `length` may be 0.
  void fetch(const Comm& comm, std::size_t view, std::size_t array, std::uint64_t offset,
             std::uint64_t length);

 private:
  class Grid;
  class View;

  std::vector<std::unique_ptr<Grid>> grids_;
  std::vector<std::unique_ptr<View>> views_;
  Grid* fetched_ = nullptr;
};

}  // namespace belay::detail
