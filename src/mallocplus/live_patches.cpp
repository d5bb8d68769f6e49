#include "mallocplus/live_patches.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/fail.hpp"

namespace belay {

void AnyPatchList::add(const Patch<void>& patch) { patches_->add(patch); }

namespace detail {

void sort_by_key(std::vector<KeyedPlace>& items, std::vector<KeyedPlace>& spare) {
  if (std::ranges::is_sorted(items, {}, &KeyedPlace::key)) return;
  constexpr unsigned digit_bits = 8;
  constexpr std::uint64_t digit_mask = (1U << digit_bits) - 1;
  std::uint64_t varying = 0;
  for (const KeyedPlace& item : items) varying |= item.key ^ items.front().key;
  spare.resize(items.size());
  for (unsigned shift = 0; shift < 64; shift += digit_bits) {
    if ((varying >> shift & digit_mask) == 0) continue;
    std::array<std::size_t, digit_mask + 1> starts{};
    for (const KeyedPlace& item : items) ++starts[item.key >> shift & digit_mask];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), std::size_t{0});
    for (const KeyedPlace& item : items) spare[starts[item.key >> shift & digit_mask]++] = item;
    items.swap(spare);
  }
}

void require_patch_shape(const ArraySpec& spec, std::uint64_t key, const Shape& shape) {
  if (shape.dimensions() == spec.patches.dimensions) return;
  fail(ErrorCode::invalid_argument, "patch {} has the shape {}, but these patches have {} {}", key,
       to_string(shape), spec.patches.dimensions,
       spec.patches.dimensions == 1 ? "dimension" : "dimensions");
}

void require_patch_count(std::uint64_t count) {
  if (count <= limits::patches) return;
  fail(ErrorCode::limit_exceeded, "one rank can have at most {} patches under one name",
       limits::patches);
}

void LivePatches::list(const ArraySpec& spec, const PatchLister& lister) {
  spec_ = &spec;
  patches_.clear();
  extents_.clear();
  order_.clear();
  elements_ = 0;
  AnyPatchList list(*this);
  lister(list);
  const std::size_t words = 2 * spec.patches.dimensions;
  for (std::size_t at = 0; at < patches_.size(); ++at) patches_[at].extents = &extents_[at * words];
  sort_by_key(order_, spare_);
  const auto twice = std::ranges::adjacent_find(order_, {}, &KeyedPlace::key);
  if (twice != order_.end()) {
    fail(ErrorCode::duplicate_name, "two patches have the key {}", twice->key);
  }
}

void LivePatches::add(const Patch<void>& patch) {
  require_patch_shape(*spec_, patch.key, patch.shape);
  require_patch_count(patches_.size() + 1);
  const std::size_t dimensions = patch.shape.dimensions();
  const std::uint64_t elements = patch.shape.elements();
  const bool has_strides = patch.strides.dimensions() != 0;
  if (patch.data == nullptr && elements != 0) {
    fail(ErrorCode::invalid_argument, "patch {} has elements but a null address", patch.key);
  }
  std::ignore = spec_->bytes_of(elements_ + elements);

  std::array<std::uint64_t, 2 * limits::patch_dimensions> words{};
  bool is_strided = false;
  bool is_valid = !has_strides || patch.strides.dimensions() == dimensions;
  std::uint64_t in_a_row = 1;
  for (std::size_t dimension = dimensions; dimension-- > 0; in_a_row *= patch.shape[dimension]) {
    const bool counts = has_strides && elements != 0 && patch.shape[dimension] > 1;
    const std::uint64_t stride = counts ? patch.strides[dimension] : in_a_row;
    is_valid = is_valid && (!counts || (stride != 0 && stride <= limits::array_bytes));
    is_strided = is_strided || stride != in_a_row;
    words[dimension] = patch.shape[dimension];
    words[dimensions + dimension] = stride * spec_->row_bytes;
  }
  if (!is_valid) {
    fail(ErrorCode::invalid_argument, "patch {} of {} cannot have the strides {}", patch.key,
         to_string(patch.shape), to_string(patch.strides));
  }
  // The three lists stay in step even if the application swallows a failure to grow one.
  extents_.resize(2 * dimensions * patches_.size());
  extents_.insert(extents_.end(), words.begin(), words.begin() + (2 * dimensions));
  patches_.push_back({patch.key, patch.version, elements, static_cast<std::byte*>(patch.data),
                      nullptr, static_cast<std::uint32_t>(dimensions), is_strided});
  order_.push_back({patch.key, patches_.size() - 1});
  elements_ += elements;
}

}  // namespace detail
}  // namespace belay
