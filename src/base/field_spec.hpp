#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/region.hpp"
#include "belay/fields.hpp"

namespace belay::detail {

/// What makes patches a field. A box is a patch whose key is the place of its origin in the domain.
/// If there are components, they are its first dimension or its last.
///
/// Only the public types that it takes and gives are in the application's order of dimensions.
class FieldSpec {
 public:
  /// Throws for anything that is invalid or past a limit.
  explicit FieldSpec(FieldOptions options);

  /// Without flags and attributes, which the array has.
  [[nodiscard]] const FieldOptions& options() const { return options_; }
  [[nodiscard]] const Region& domain() const { return domain_; }
  [[nodiscard]] std::size_t dimensions() const { return options_.domain.dimensions(); }
  [[nodiscard]] bool is_nodal(std::size_t axis) const { return is_nodal_[axis]; }
  [[nodiscard]] bool has_nodes() const { return is_nodal_ != decltype(is_nodal_){}; }
  [[nodiscard]] std::int64_t first_index(std::size_t axis) const { return first_indices_[axis]; }
  /// Where the application has this axis, and the other way round.
  [[nodiscard]] std::size_t as_given(std::size_t axis) const {
    return options_.column_major ? dimensions() - 1 - axis : axis;
  }

  [[nodiscard]] std::size_t components() const { return checks_.size(); }
  /// The arrays that a box has one after another.
  [[nodiscard]] std::size_t planes() const { return options_.interleaved ? 1 : components(); }
  /// The elements that lie side by side in a cell.
  [[nodiscard]] std::size_t lanes() const { return options_.interleaved ? components() : 1; }
  [[nodiscard]] std::size_t patch_dimensions() const {
    return dimensions() + (options_.components.empty() ? 0 : 1);
  }
  /// The dimension of a patch that axis 0 is.
  [[nodiscard]] std::size_t first_axis() const {
    return options_.components.empty() || options_.interleaved ? 0 : 1;
  }
  /// Of each component.
  [[nodiscard]] std::span<const Checks> checks() const { return checks_; }
  [[nodiscard]] bool has_mixed_lanes() const { return has_mixed_lanes_; }
  /// Empty if it has no components.
  [[nodiscard]] std::string component_name(std::size_t component) const;

  [[nodiscard]] CellIndex index_of(const Coordinates& cell) const;
  [[nodiscard]] BoxInfo info_of(const Region& box) const;
  /// Nothing for an empty box. Throws for one that does not lie in the domain.
  [[nodiscard]] std::optional<Region> place(const CellIndex& origin, const Shape& shape) const;
  [[nodiscard]] PatchInfo patch_of(const Region& box) const;
  /// The other way round, for a patch that is known to be a box.
  [[nodiscard]] Region box_of(std::uint64_t key, std::span<const std::uint64_t> shape) const;
  [[nodiscard]] bool is_box(std::uint64_t key, std::span<const std::uint64_t> shape) const;
  /// For example "the box of 4 x 8 at (0, 16)".
  [[nodiscard]] std::string describe(const Region& box) const;

  /// Whether the elements of one mean the same in the other.
  [[nodiscard]] bool stores_like(const FieldSpec& other) const;
  /// All that stores_like looks at.
  [[nodiscard]] std::string describe() const;

 private:
  void read_domain();
  void read_components();

  FieldOptions options_;
  Region domain_;
  std::array<std::int64_t, region_axes> first_indices_{};
  std::array<bool, region_axes> is_nodal_{};
  std::vector<Checks> checks_;
  bool has_mixed_lanes_ = false;
};

using FieldPtr = std::shared_ptr<const FieldSpec>;

}  // namespace belay::detail
