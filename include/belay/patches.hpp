#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "belay/element_type.hpp"
#include "belay/export.hpp"
#include "belay/limits.hpp"

// Many patches under one name, each with a key that is unique among all ranks.

namespace belay {

namespace detail {
class Entry;
class LivePatches;
struct Access;
}  // namespace detail

/// One number per dimension, the slowest first.
class BELAY_API Shape {
 public:
  Shape() = default;
  template <std::integral... Extent>
    requires(sizeof...(Extent) >= 1 && sizeof...(Extent) <= limits::patch_dimensions)
  Shape(Extent... extents)
      : extents_{static_cast<std::uint64_t>(extents)...}, dimensions_(sizeof...(Extent)) {}
  explicit Shape(std::span<const std::uint64_t> extents);

  [[nodiscard]] std::size_t dimensions() const { return dimensions_; }
  [[nodiscard]] std::uint64_t operator[](std::size_t dimension) const {
    return extents_[dimension];
  }
  [[nodiscard]] std::span<const std::uint64_t> extents() const {
    return {extents_.data(), dimensions_};
  }
  /// The product of the extents.
  [[nodiscard]] std::uint64_t elements() const;
  bool operator==(const Shape&) const = default;

 private:
  std::array<std::uint64_t, limits::patch_dimensions> extents_{};
  std::size_t dimensions_ = 0;
};

/// For example "16 x 32".
BELAY_API std::string to_string(const Shape& shape);

struct PatchInfo {
  std::uint64_t key = 0;
  Shape shape{};

  bool operator==(const PatchInfo&) const = default;
};

/// Where the saved elements of one patch are.
template <class T>
struct Patch {
  std::uint64_t key = 0;
  Shape shape{};
  T* data = nullptr;  ///< The first of them.
  /// In elements, from one index to the next. If empty, the elements lie in a row.
  Shape strides{};
  /// 0, or a number that the patch gets anew at every change. While it stays the same, snapshots
  /// share one copy and the patch is not read. After a restore, any number may be used again.
  std::uint64_t version = 0;
  /// Multiplies each of its terms in Service::conserve_sum, as a cell's volume does.
  double weight = 1;

  /// Indices outside the shape reach the ghost cells.
  template <std::integral... Index>
  auto& operator()(Index... indices) const {
    std::ptrdiff_t offset = 0;
    std::size_t dimension = 0;
    for (const std::ptrdiff_t index : {static_cast<std::ptrdiff_t>(indices)...}) {
      offset = strides.dimensions() == 0
                   ? (offset * static_cast<std::ptrdiff_t>(shape[dimension])) + index
                   : offset + (index * static_cast<std::ptrdiff_t>(strides[dimension]));
      ++dimension;
    }
    return data[offset];
  }
};

namespace detail {

/// Of an interior within its array, in elements.
struct Interior {
  Shape strides;
  std::uint64_t first = 0;
  std::uint64_t elements = 0;  ///< With the ghost cells.
};

BELAY_API Interior place_interior(const Shape& shape, const Shape& ghosts);

template <class To, class From>
Patch<To> patch_cast(const Patch<From>& patch) {
  return {patch.key,     patch.shape,   static_cast<To*>(patch.data),
          patch.strides, patch.version, patch.weight};
}

}  // namespace detail

/// The patch of this shape inside `array`, which has `ghosts[d]` more cells at both ends of
/// dimension d.
template <class T>
Patch<T> interior(std::uint64_t key, const Shape& shape, T* array, const Shape& ghosts,
                  std::uint64_t version = 0) {
  const detail::Interior place = detail::place_interior(shape, ghosts);
  return {key, shape, array + place.first, place.strides, version};
}

/// Takes this rank's patches, in any order. Their memory must stay where it is until the call of
/// belay that asked for them returns.
class BELAY_API AnyPatchList {
 public:
  void add(const Patch<void>& patch);

 private:
  friend class detail::LivePatches;
  template <Element T>
  friend class PatchList;
  // Copying the shapes would double the cost of a listing.
  void add(std::uint64_t key, const Shape& shape, void* data, const Shape& strides,
           std::uint64_t version, double weight);
  explicit AnyPatchList(detail::LivePatches& patches) : patches_(&patches) {}
  detail::LivePatches* patches_;
};

template <Element T>
class PatchList {
 public:
  explicit PatchList(AnyPatchList& list) : list_(&list) {}
  void add(const Patch<T>& patch) {
    list_->add(patch.key, patch.shape, patch.data, patch.strides, patch.version, patch.weight);
  }

 private:
  AnyPatchList* list_;
};

/// Gives this rank exactly these patches, which are in the order of their keys, with any values.
using PatchAllocator = std::function<void(std::span<const PatchInfo>)>;

/// A handle to patches that the registry owns. It follows its name as an AnyArray does. A view of
/// a patch is good until the patch is removed or restored. All calls are local, and one that throws
/// changes nothing: ErrorCode::unknown_name for a key that this rank lacks, and duplicate_name for
/// adding one that it has.
class BELAY_API AnyPatches {
 public:
  AnyPatches() = default;

  /// False for a default-made handle and while the name is removed. Other calls then throw.
  [[nodiscard]] bool exists() const;
  [[nodiscard]] std::uint64_t size() const;  ///< The number of patches on this rank.
  [[nodiscard]] bool contains(std::uint64_t key) const;
  /// In the order of their keys.
  [[nodiscard]] std::vector<PatchInfo> list() const;
  void remove(std::uint64_t key) const;

  /// The calls of Patches<T>, without the type.
  Patch<void> add(std::uint64_t key, const Shape& shape) const;
  [[nodiscard]] Patch<const void> read(std::uint64_t key) const;
  [[nodiscard]] Patch<void> write(std::uint64_t key) const;

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::Entry> entry_;
};

template <Element T>
class Patches : public AnyPatches {
 public:
  Patches() = default;

  /// Filled with zeros, ghost cells too.
  Patch<T> add(std::uint64_t key, const Shape& shape) const {
    return detail::patch_cast<T>(AnyPatches::add(key, shape));
  }
  [[nodiscard]] Patch<const T> read(std::uint64_t key) const {
    return detail::patch_cast<const T>(AnyPatches::read(key));
  }
  /// With the flag by_reference, snapshots share the patches that were not asked for in this way,
  /// so the view is then good only until the next snapshot.
  [[nodiscard]] Patch<T> write(std::uint64_t key) const {
    return detail::patch_cast<T>(AnyPatches::write(key));
  }

 private:
  friend class Registry;
  explicit Patches(AnyPatches patches) : AnyPatches(std::move(patches)) {}
};

}  // namespace belay
