#pragma once

// A field is a grid of cells, of which each rank holds any number of boxes. Since belay knows where
// they lie, it can restore them into any other boxes.

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "belay/array_options.hpp"
#include "belay/patches.hpp"

namespace belay {

namespace detail {
class FieldSpec;
}

/// The global index of a cell: one number per dimension.
class BELAY_API CellIndex {
 public:
  CellIndex() = default;
  template <std::integral... Index>
    requires(sizeof...(Index) >= 1 && sizeof...(Index) <= limits::field_dimensions)
  CellIndex(Index... indices)
      : indices_{static_cast<std::int64_t>(indices)...}, dimensions_(sizeof...(Index)) {}
  explicit CellIndex(std::span<const std::int64_t> indices);

  [[nodiscard]] std::size_t dimensions() const { return dimensions_; }
  [[nodiscard]] std::int64_t operator[](std::size_t dimension) const { return indices_[dimension]; }
  [[nodiscard]] std::span<const std::int64_t> indices() const {
    return {indices_.data(), dimensions_};
  }
  bool operator==(const CellIndex&) const = default;

 private:
  std::array<std::int64_t, limits::field_dimensions> indices_{};
  std::size_t dimensions_ = 0;
};

/// For example "(53, 70, 19)".
BELAY_API std::string to_string(const CellIndex& cell);

struct FieldComponent {
  std::string name{};
  Checks checks{};  ///< In place of the field's.
  bool operator==(const FieldComponent&) const = default;
};

/// The same on all ranks. Whatever has one value per dimension has the slowest first, unless the
/// field is `column_major`.
struct FieldOptions {
  /// The cells in each dimension, or the nodes where it is `nodal`.
  Shape domain{};
  /// The index of the domain's first cell. All zeros, if empty.
  CellIndex first_cell{};
  /// If empty, a cell has one value.
  std::vector<FieldComponent> components{};
  /// Run on every step, ghost cells aside.
  Checks checks{};
  /// Whether a cell's components lie side by side. Otherwise a box has one array of each in turn.
  bool interleaved = false;
  /// Indices and shapes have the fastest dimension first, as in Fortran and AMReX.
  bool column_major = false;
  /// Whether the boxes may leave cells of the domain out, as on a refined level.
  bool has_gaps = false;
  /// The dimensions in which values lie on nodes. In those, a box may share its last plane with a
  /// neighbour. Boxes may overlap in no other way.
  std::vector<bool> nodal{};

  // Stored for viewers.
  int level = 0;
  std::vector<double> cell_size{};
  std::vector<double> lower_corner{};

  /// Of kept, zeroed, scratch, group_only and on_device.
  Flags flags{};
  Attributes attributes{};
  bool operator==(const FieldOptions&) const = default;
};

struct BoxInfo {
  CellIndex origin{};  ///< Its first cell that is no ghost.
  Shape shape{};       ///< Without ghost cells and components.
  bool operator==(const BoxInfo&) const = default;
};

/// One box where the application has it.
template <class T>
struct FieldBox {
  CellIndex origin{};
  Shape shape{};
  T* data = nullptr;  ///< The first element of its array, which may be a ghost.
  /// At both ends of each dimension. One number stands for all dimensions.
  Shape ghosts{};
  /// In elements. If the field has components, one more follows for them. If empty, the array holds
  /// the box and its ghost cells and nothing else.
  Shape strides{};
  std::uint64_t version = 0;  ///< See Patch::version.
  double weight = 1;          ///< See Patch::weight.
};

template <class T>
FieldBox<T> box(T* array, const CellIndex& origin, const Shape& shape, const Shape& ghosts = {}) {
  return {origin, shape, array, ghosts};
}

/// Takes this rank's boxes, in any order. Empty ones are left out. Their memory must stay where it
/// is until the call of belay that asked for them returns.
class BELAY_API AnyFieldBoxes {
 public:
  void add(const FieldBox<void>& box);

 private:
  friend class Registry;
  AnyFieldBoxes(const detail::FieldSpec& field, std::size_t element_bytes, AnyPatchList& patches)
      : field_(&field), element_bytes_(element_bytes), patches_(&patches) {}

  const detail::FieldSpec* field_;
  std::size_t element_bytes_;
  AnyPatchList* patches_;
};

template <Element T>
class FieldBoxes {
 public:
  explicit FieldBoxes(AnyFieldBoxes& boxes) : boxes_(&boxes) {}
  void add(const FieldBox<T>& box) {
    // nvcc mistranslates this list if it stands in the call.
    const FieldBox<void> any{box.origin,  box.shape,   box.data,  box.ghosts,
                             box.strides, box.version, box.weight};
    boxes_->add(any);
  }

 private:
  AnyFieldBoxes* boxes_;
};

/// Gives this rank exactly these boxes, with any values. They are in the order of their origins,
/// with the slowest dimension counting most.
using BoxAllocator = std::function<void(std::span<const BoxInfo>)>;

}  // namespace belay
