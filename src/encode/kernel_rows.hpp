#pragma once

// The part of the kernel that moves elements between a larger array and a row.

#include "encode/kernel_vectors.hpp"

namespace belay::detail {
namespace {

/// Goes through strided elements run by run, and fetches those ahead of it into the cache.
class RowWalk {
 public:
  explicit RowWalk(const StridedBytes& bytes)
      : bytes_(bytes), outer_(bytes.dimensions), run_(bytes.element_bytes), row_(bytes.data) {
    while (outer_ > 0 && bytes.strides[outer_ - 1] == run_) run_ *= bytes.extents[--outer_];
    if (outer_ > 0) {
      row_stride_ = bytes.strides[outer_ - 1];
      rows_left_ = bytes.extents[outer_ - 1];
    }
    if (bytes.offset != 0) skip(bytes.offset);
    aim();
  }

  void gather(std::byte* to, std::size_t bytes) {
    walk(bytes, [&](const std::byte* from, std::size_t count) {
      move(from, to, count);
      to += count;
    });
  }

  void scatter(const std::byte* from, std::size_t bytes, bool streaming) {
    // Shorter rows have too few whole lines, and share them with their ghost cells.
    if (streaming && run_ >= 8 * line_bytes) {
      walk<false>(bytes, [&](std::byte* to, std::size_t count) {
        stream(from, to, count);
        from += count;
      });
      return;
    }
    walk(bytes, [&](std::byte* to, std::size_t count) {
      __builtin_prefetch(from + lead_bytes);
      move(from, to, count);
      from += count;
    });
  }

 private:
  static constexpr std::uint64_t lead_bytes = 2048;
  static constexpr std::size_t most_dimensions = 6;

  static std::uintptr_t address_of(const std::byte* byte) {
    return reinterpret_cast<std::uintptr_t>(byte);
  }

  static void move(const std::byte* from, std::byte* to, std::size_t bytes) {
    if (bytes < vector_bytes) {
      bytes == sizeof(double) ? std::memcpy(to, from, sizeof(double))
                              : std::memcpy(to, from, bytes);
      return;
    }
    const std::size_t last = bytes - vector_bytes;
    for (std::size_t at = 0; at < last; at += vector_bytes) {
      Bits bits;
      std::memcpy(&bits, from + at, sizeof bits);
      asm("" : "+r"(at));  // Or else the loop would become a call to memcpy.
      std::memcpy(to + at, &bits, sizeof bits);
    }
    Bits bits;
    std::memcpy(&bits, from + last, sizeof bits);
    std::memcpy(to + last, &bits, sizeof bits);
  }

  static void stream(const std::byte* from, std::byte* to, std::size_t bytes) {
    std::size_t at = -address_of(to) % line_bytes;
    if (at + line_bytes > bytes) return move(from, to, bytes);
    if (at != 0) move(from, to, at);
    for (; at + line_bytes <= bytes; at += line_bytes) {
      __builtin_prefetch(from + at + lead_bytes);
      copy_line<Copy::streaming>(from + at, to + at);
    }
    if (at != bytes) move(from + at, to + at, bytes - at);
  }

  void skip(std::uint64_t bytes) {
    skipped_ = bytes % run_;
    std::uint64_t runs = bytes / run_;
    for (std::size_t dimension = outer_; runs != 0; runs /= bytes_.extents[dimension]) {
      --dimension;
      indices_[dimension] = runs % bytes_.extents[dimension];
      row_ += indices_[dimension] * bytes_.strides[dimension];
    }
    if (outer_ > 0) rows_left_ -= indices_[outer_ - 1];
  }

  // Whole planes ahead if they are small, and else whole rows, so as to fetch few ghost cells.
  void aim() {
    std::uint64_t unit = run_;
    std::uint64_t stride = row_stride_;
    if (outer_ > 1 && run_ * bytes_.extents[outer_ - 1] <= lead_bytes) {
      unit = run_ * bytes_.extents[outer_ - 1];
      stride = bytes_.strides[outer_ - 2];
    }
    lead_ = unit > lead_bytes || outer_ == 0
                ? lead_bytes
                : stride * (std::uint32_t{lead_bytes} / static_cast<std::uint32_t>(unit));
    end_ = address_of(bytes_.data) + (outer_ == 0 ? run_ : bytes_.extents[0] * bytes_.strides[0]);
    if (bytes_.next != nullptr) jump_ = address_of(bytes_.next) - end_;
  }

  template <bool fetches = true, class Move>
  void walk(std::size_t bytes, Move&& move_run) {
    while (bytes != 0) {
      std::size_t count = run_ - skipped_ < bytes ? run_ - skipped_ : bytes;
      if (fetches && count > piece_bytes) count = piece_bytes;
      std::byte* const place = row_ + skipped_;
      if constexpr (fetches) {
        std::uintptr_t ahead = address_of(place) + lead_;
        if (ahead >= end_) ahead += jump_;
        const std::uintptr_t last = ahead + count - 1;
        for (; ahead < last; ahead += line_bytes)
          __builtin_prefetch(reinterpret_cast<void*>(ahead));
        __builtin_prefetch(reinterpret_cast<void*>(last));
      }
      move_run(place, count);
      bytes -= count;
      skipped_ += count;
      if (skipped_ != run_) continue;
      skipped_ = 0;
      if (--rows_left_ != 0) {
        row_ += row_stride_;
      } else {
        next_plane();
      }
    }
  }

  // After the last it is back at the first.
  void next_plane() {
    if (outer_ == 0) return;
    rows_left_ = bytes_.extents[outer_ - 1];
    row_ -= (rows_left_ - 1) * row_stride_;
    for (std::size_t dimension = outer_ - 1; dimension-- > 0; indices_[dimension] = 0) {
      if (++indices_[dimension] < bytes_.extents[dimension]) {
        row_ += bytes_.strides[dimension];
        return;
      }
      row_ -= (indices_[dimension] - 1) * bytes_.strides[dimension];
    }
  }

  const StridedBytes& bytes_;
  std::size_t outer_;  // The dimensions that are not part of a run.
  std::uint64_t run_;
  std::byte* row_;
  std::uint64_t skipped_ = 0;  // Of this run.
  std::uint64_t row_stride_ = 0;
  std::uint64_t rows_left_ = 1;  // In this plane.
  std::uint64_t indices_[most_dimensions] =
      {};  // NOLINT(modernize-avoid-c-arrays): see block_kernel.hpp
  std::uintptr_t lead_ = 0;
  std::uintptr_t end_ = 0;
  std::uintptr_t jump_ = 0;  // From the end to the next elements.
};

}  // namespace
}  // namespace belay::detail
