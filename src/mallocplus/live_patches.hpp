#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <memory>
#include "base/array_spec.hpp"
#include "base/key_sort.hpp"
#include "belay/patches.hpp"

namespace belay::detail {

/// One patch where the application has it, in one cache line.
struct alignas(64) LivePatch {
  std::uint64_t key;
  std::uint64_t version;
  std::uint64_t elements;
  std::byte* data;
  const std::uint64_t* extents;  ///< Followed by as many strides, in bytes.
  std::uint32_t extents_at;
  std::uint8_t dimensions;
  bool is_strided;
  mutable std::uint64_t note;  ///< For whoever goes through the patches in two orders.
  double weight;

  [[nodiscard]] std::span<const std::uint64_t> shape() const { return {extents, dimensions}; }
  [[nodiscard]] const std::uint64_t* strides() const { return extents + dimensions; }
};

/// Patches in the order of their keys, apart from the list that they were in.
struct PatchPlaces {
  std::vector<LivePatch> patches;
  std::vector<std::uint64_t> extents;
};

/// A Patch whose shapes stay where the application has them.
struct ListedPatch {
  std::uint64_t key;
  const Shape& shape;
  void* data;
  const Shape& strides;
  std::uint64_t version;
  double weight;
};

using PatchLister = std::function<void(AnyPatchList&)>;

/// The patches of one name, as they were last listed. It keeps its room from call to call.
class LivePatches {
 public:
  /// Throws for a patch that is invalid or whose key is used twice.
  void list(const ArraySpec& spec, const PatchLister& lister);
  void add(const ListedPatch& patch);

  [[nodiscard]] std::size_t size() const { return patches_.size(); }
  /// In the order of listing.
  [[nodiscard]] std::span<const LivePatch> listed() const { return patches_; }
  /// By its place in the order of the keys.
  [[nodiscard]] const LivePatch& by_key(std::size_t at) const {
    return patches_[by_key_[at].place];
  }
  /// Null if there is none.
  [[nodiscard]] const LivePatch* find(std::uint64_t key) const {
    const auto found = std::ranges::lower_bound(by_key_, key, {}, &KeyedPlace::key);
    return found != by_key_.end() && found->key == key ? &patches_[found->place] : nullptr;
  }
  template <class Visit>
  void for_each_by_key(Visit&& visit) const {
    for_each_in(by_key_, visit, [](const LivePatch&) {});
  }
  /// In the order in which memory is read fastest. `look_ahead` gets each a few patches earlier.
  template <class Visit, class LookAhead>
  void for_each_by_address(Visit&& visit, LookAhead&& look_ahead) const {
    for_each_in(by_address_, visit, look_ahead);
  }
  [[nodiscard]] std::uint64_t elements() const { return elements_; }
  [[nodiscard]] bool has_versions() const { return has_versions_; }
  /// Null if there is no element.
  [[nodiscard]] const std::byte* first_address() const;
  [[nodiscard]] std::shared_ptr<const PatchPlaces> places() const;
  /// Expires when a listing differs from the one before in anything but the versions.
  [[nodiscard]] std::weak_ptr<const void> arrangement() const;

 private:
  template <class Visit, class LookAhead>
  void for_each_in(std::span<const KeyedPlace> order, Visit&& visit, LookAhead&& look_ahead) const {
    constexpr std::size_t lead = 8;
    const auto patch_at = [&](std::size_t at) -> const LivePatch& {
      return patches_[order[std::min(at, order.size() - 1)].place];
    };
    for (std::size_t at = 0; at < order.size(); ++at) {
      __builtin_prefetch(&patch_at(at + (2 * lead)));
      __builtin_prefetch(patch_at(at + lead).extents);
      look_ahead(patch_at(at + lead));
      visit(patch_at(at));
    }
  }

  /// What neighbours in the list mostly have in common.
  struct Form {
    Shape shape;
    Shape strides;
    std::uint64_t elements = 0;
    std::uint32_t extents_at = 0;
    bool is_strided = false;
  };

  Form add_form(const ListedPatch& patch);
  void sort();

  const ArraySpec* spec_ = nullptr;
  Form last_form_;
  std::vector<LivePatch> patches_;
  std::vector<std::uint64_t> extents_;
  std::vector<KeyedPlace> by_key_;
  std::vector<KeyedPlace> by_address_;
  std::vector<KeyedPlace> spare_;
  std::uint64_t elements_ = 0;
  std::size_t listed_ = 0;  // So far, over the patches of the listing before.
  std::size_t listed_extents_ = 0;
  bool has_changed_ = true;
  bool has_versions_ = false;
  mutable std::shared_ptr<const void> arrangement_;
};

/// Throws unless patches of this name can have the shape.
void require_patch_shape(const ArraySpec& spec, std::uint64_t key, const Shape& shape);
void require_patch_count(std::uint64_t count);

}  // namespace belay::detail
