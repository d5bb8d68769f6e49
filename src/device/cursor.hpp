#pragma once

#include "device/batch.hpp"
#include "device/portable.hpp"

namespace belay::detail::batch_kernel {

/// One side of a job.
struct Side {
  std::uint64_t address;
  const PatchForm* form;
  std::uint64_t offset;  ///< Of the job's first byte, as if all lay in a row.

  [[nodiscard]] BELAY_PORTABLE bool is_null() const { return address == 0; }
  [[nodiscard]] BELAY_PORTABLE bool is_in_a_row() const { return form->outer == 0; }
  [[nodiscard]] BELAY_PORTABLE std::uint64_t alignment_bits() const {
    return address | offset | form->alignment_bits;
  }
};

BELAY_PORTABLE Side side_of(const Batch& batch, const BatchPlace& place, std::uint64_t offset) {
  return {batch.bases[place.base] + place.address, batch.forms + place.form,
          place.form != 0 ? offset : 0};
}

struct RunPosition {
  std::uint64_t run;
  std::uint64_t column;
  std::uint64_t runs_left;  ///< In its plane.
};

BELAY_PORTABLE RunPosition seek(std::uint64_t address, const PatchForm* form,
                                std::uint64_t position) {
  std::uint64_t runs = position / form->run_bytes;
  RunPosition found{address, position - (runs * form->run_bytes), 0};
  BELAY_NO_UNROLL
  for (std::uint32_t axis = form->outer; axis-- > 0;) {
    const std::uint64_t above = runs / form->extents[axis];
    const std::uint64_t index = runs - (above * form->extents[axis]);
    if (axis + 1 == form->outer) found.runs_left = form->extents[axis] - index;
    found.run += index * form->strides[axis];
    runs = above;
  }
  return found;
}

/// Goes through a job's bytes. It divides only where it begins, and on entering another plane.
class Cursor {
 public:
  BELAY_PORTABLE Cursor(const Side& side, std::uint64_t at)
      : address_(side.address),
        form_(side.form),
        position_(side.offset + at),
        place_(side.is_in_a_row() ? RunPosition{address_, position_, 0}
                                  : seek(address_, form_, position_)) {}

  [[nodiscard]] BELAY_PORTABLE std::byte* get() const {
    return reinterpret_cast<std::byte*>(place_.run + place_.column);
  }

  BELAY_PORTABLE void advance(unsigned bytes) {
    position_ += bytes;
    place_.column += bytes;
    BELAY_NO_UNROLL
    while (place_.column >= form_->run_bytes) {
      place_.column -= form_->run_bytes;
      place_.run += form_->strides[form_->outer - 1];
      if (--place_.runs_left == 0) place_ = seek(address_, form_, position_);
    }
  }

 private:
  std::uint64_t address_;
  const PatchForm* form_;
  std::uint64_t position_;
  RunPosition place_;
};

}  // namespace belay::detail::batch_kernel
