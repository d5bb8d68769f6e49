#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/array_spec.hpp"
#include "belay/patches.hpp"

namespace belay::detail {

/// One patch where the application has it.
struct LivePatch {
  std::uint64_t key;
  std::uint64_t version;
  std::uint64_t elements;
  std::byte* data;
  const std::uint64_t* extents;  ///< Followed by as many strides, in bytes.
  std::uint32_t dimensions;
  bool is_strided;

  [[nodiscard]] std::span<const std::uint64_t> shape() const { return {extents, dimensions}; }
  [[nodiscard]] const std::uint64_t* strides() const { return extents + dimensions; }
};

struct KeyedPlace {
  std::uint64_t key;
  std::uint64_t place;
};

/// In linear time. `spare` is working space.
void sort_by_key(std::vector<KeyedPlace>& items, std::vector<KeyedPlace>& spare);

using PatchLister = std::function<void(AnyPatchList&)>;

/// The patches of one name, as they were last listed. It keeps its room from call to call.
class LivePatches {
 public:
  /// Throws for a patch that is invalid or whose key is used twice.
  void list(const ArraySpec& spec, const PatchLister& lister);
  void add(const Patch<void>& patch);

  [[nodiscard]] std::size_t size() const { return order_.size(); }
  /// In the order of their keys.
  [[nodiscard]] const LivePatch& operator[](std::size_t at) const {
    return patches_[order_[at].place];
  }
  [[nodiscard]] std::uint64_t elements() const { return elements_; }

 private:
  const ArraySpec* spec_ = nullptr;
  std::vector<LivePatch> patches_;
  std::vector<std::uint64_t> extents_;
  std::vector<KeyedPlace> order_;
  std::vector<KeyedPlace> spare_;
  std::uint64_t elements_ = 0;
};

/// Throws unless patches of this name can have the shape.
void require_patch_shape(const ArraySpec& spec, std::uint64_t key, const Shape& shape);
void require_patch_count(std::uint64_t count);

}  // namespace belay::detail
