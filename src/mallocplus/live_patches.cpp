#include "mallocplus/live_patches.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/float_env.hpp"

namespace belay {

void AnyPatchList::add(const Patch<void>& patch) { patches_->add(patch); }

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
  patches_.clear();
  extents_.clear();

  elements_ = 0;
  AnyPatchList list(*this);
  call_application(lister, list);
  std::ignore = spec.bytes_of(elements_);
  by_key_.resize(size());
  by_address_.resize(size());
  for (std::size_t at = 0; at < size(); ++at) {
    patches_[at].extents = &extents_[patches_[at].note];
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

void LivePatches::add(const Patch<void>& patch) {
  if (patches_.empty() || !is_same_shape(patch.shape, last_form_.shape) ||
      !is_same_shape(patch.strides, last_form_.strides)) {
    last_form_ = add_form(patch);
  }
  const Form& form = last_form_;
  if (patch.data == nullptr && form.elements != 0) {
    fail(ErrorCode::invalid_argument, "{} has elements but a null address",
         spec_->patch_name(patch.key));
  }
  require_patch_count(patches_.size() + 1);
  if (elements_ > limits::array_bytes) std::ignore = spec_->bytes_of(elements_);
  patches_.push_back({patch.key, patch.version, form.elements, static_cast<std::byte*>(patch.data),
                      nullptr, static_cast<std::uint32_t>(form.shape.dimensions()), form.is_strided,
                      form.extents_at, patch.weight});
  elements_ += form.elements;
}

LivePatches::Form LivePatches::add_form(const Patch<void>& patch) {
  require_patch_shape(*spec_, patch.key, patch.shape);
  Form form{patch.shape, patch.strides, patch.shape.elements(), extents_.size()};
  const std::size_t dimensions = patch.shape.dimensions();
  const bool has_strides = patch.strides.dimensions() != 0;
  extents_.resize(form.extents_at + (2 * dimensions));
  bool is_valid = !has_strides || patch.strides.dimensions() == dimensions;
  std::uint64_t in_a_row = 1;
  for (std::size_t dimension = dimensions; dimension-- > 0; in_a_row *= patch.shape[dimension]) {
    const bool counts = has_strides && form.elements != 0 && patch.shape[dimension] > 1;
    const std::uint64_t stride = counts ? patch.strides[dimension] : in_a_row;
    is_valid = is_valid && (!counts || (stride != 0 && stride <= limits::array_bytes));
    form.is_strided = form.is_strided || stride != in_a_row;
    extents_[form.extents_at + dimension] = patch.shape[dimension];
    extents_[form.extents_at + dimensions + dimension] = stride * spec_->row_bytes;
  }
  if (!is_valid) {
    fail(ErrorCode::invalid_argument, "patch {} of {} cannot have the strides {}", patch.key,
         to_string(patch.shape), to_string(patch.strides));
  }
  return form;
}

}  // namespace detail
}  // namespace belay
