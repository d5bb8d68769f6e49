#include "mallocplus/live_patches.hpp"

#include <algorithm>

#include <bit>
#include "base/fail.hpp"
#include "base/float_env.hpp"

namespace belay {

void AnyPatchList::add(const Patch<void>& patch) {
  add(patch.key, patch.shape, patch.data, patch.strides, patch.version, patch.weight);
}

void AnyPatchList::add(std::uint64_t key, const Shape& shape, void* data, const Shape& strides,
                       std::uint64_t version, double weight) {
  patches_->add({key, shape, data, strides, version, weight});
}

namespace detail {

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
  listed_ = listed_extents_ = elements_ = 0;
  has_versions_ = false;
  AnyPatchList list(*this);
  call_application(lister, list);
  std::ignore = spec.bytes_of(elements_);
  if (!has_changed_ && listed_ == size()) return;
  has_changed_ = true;
  arrangement_.reset();
  patches_.resize(listed_);
  extents_.resize(listed_extents_);
  sort();
  has_changed_ = false;
}

const std::byte* LivePatches::first_address() const {
  const auto first = std::ranges::find_if(patches_, &LivePatch::elements);
  return first != patches_.end() ? first->data : nullptr;
}

std::shared_ptr<const PatchPlaces> LivePatches::places() const {
  auto places = std::make_shared<PatchPlaces>();
  places->extents = extents_;
  places->patches.reserve(size());
  for_each_by_key([&](const LivePatch& patch) {
    places->patches.emplace_back(patch).extents = &places->extents[patch.extents_at];
  });
  return places;
}

std::weak_ptr<const void> LivePatches::arrangement() const {
  if (!arrangement_) arrangement_ = std::make_shared<char>();
  return arrangement_;
}

void LivePatches::sort() {
  const ArraySpec& spec = *spec_;
  by_key_.resize(size());
  by_address_.resize(size());
  for (std::size_t at = 0; at < size(); ++at) {
    patches_[at].extents = &extents_[patches_[at].extents_at];
    by_key_[at] = {patches_[at].key, at};
    by_address_[at] = {reinterpret_cast<std::uintptr_t>(patches_[at].data), at};
  }
  sort_by_key(by_key_, spare_);
  sort_by_key(by_address_, spare_);
  const auto twice = std::ranges::adjacent_find(by_key_, {}, &KeyedPlace::key);
  if (twice != by_key_.end() && spec.field) {
    fail(ErrorCode::invalid_argument, "{} overlaps another of the same origin",
         spec.patch_name(twice->key));
  }
  if (twice != by_key_.end()) {
    fail(ErrorCode::duplicate_name, "two patches have the key {}", twice->key);
  }
}

// Without the call to memcmp that == makes.
static bool is_same_shape(const Shape& a, const Shape& b) {
  std::uint64_t differences = a.dimensions() ^ b.dimensions();
  for (std::size_t at = 0; at < a.dimensions(); ++at) differences |= a[at] ^ b[at];
  return differences == 0;
}

void LivePatches::add(const ListedPatch& patch) {
  if (listed_ == 0 || !is_same_shape(patch.shape, last_form_.shape) ||
      !is_same_shape(patch.strides, last_form_.strides)) {
    last_form_ = add_form(patch);
  }
  const Form& form = last_form_;
  if (patch.data == nullptr && form.elements != 0) {
    fail(ErrorCode::invalid_argument, "{} has elements but a null address",
         spec_->patch_name(patch.key));
  }
  if (elements_ > limits::array_bytes) std::ignore = spec_->bytes_of(elements_);
  if (listed_ == size()) {
    require_patch_count(listed_ + 1);
    has_changed_ = true;
    patches_.emplace_back();
  }
  LivePatch& live = patches_[listed_++];
  auto* const data = static_cast<std::byte*>(patch.data);
  // Weights are compared by their bits, which cannot trap.
  if (has_changed_ || live.key != patch.key || live.data != data ||
      live.extents_at != form.extents_at || live.dimensions != form.shape.dimensions() ||
      std::bit_cast<std::uint64_t>(live.weight) != std::bit_cast<std::uint64_t>(patch.weight)) {
    has_changed_ = true;
    live = {patch.key,
            0,
            form.elements,
            data,
            nullptr,
            form.extents_at,
            static_cast<std::uint8_t>(form.shape.dimensions()),
            form.is_strided,
            0,
            patch.weight};
  }
  live.version = patch.version;
  has_versions_ = has_versions_ || patch.version != 0;
  elements_ += form.elements;
}

LivePatches::Form LivePatches::add_form(const ListedPatch& patch) {
  require_patch_shape(*spec_, patch.key, patch.shape);
  Form form{patch.shape, patch.strides, patch.shape.elements(),
            static_cast<std::uint32_t>(listed_extents_)};
  const std::size_t dimensions = patch.shape.dimensions();
  const bool has_strides = patch.strides.dimensions() != 0;
  listed_extents_ += 2 * dimensions;
  if (listed_extents_ > UINT32_MAX)
    fail(ErrorCode::limit_exceeded, "too many of its patches differ in shape from the one before");
  const auto set = [&](std::size_t at, std::uint64_t value) {
    has_changed_ = std::exchange(extents_[form.extents_at + at], value) != value || has_changed_;
  };
  if (extents_.size() < listed_extents_) {
    has_changed_ = true;
    extents_.resize(listed_extents_);
  }
  bool is_valid = !has_strides || patch.strides.dimensions() == dimensions;
  std::uint64_t in_a_row = 1;
  for (std::size_t dimension = dimensions; dimension-- > 0; in_a_row *= patch.shape[dimension]) {
    const bool counts = has_strides && form.elements != 0 && patch.shape[dimension] > 1;
    const std::uint64_t stride = counts ? patch.strides[dimension] : in_a_row;
    is_valid = is_valid && (!counts || (stride != 0 && stride <= limits::array_bytes));
    form.is_strided = form.is_strided || stride != in_a_row;
    set(dimension, patch.shape[dimension]);
    set(dimensions + dimension, stride * spec_->row_bytes);
  }
  if (!is_valid) {
    fail(ErrorCode::invalid_argument, "patch {} of {} cannot have the strides {}", patch.key,
         to_string(patch.shape), to_string(patch.strides));
  }
  return form;
}

}  // namespace detail
}  // namespace belay
