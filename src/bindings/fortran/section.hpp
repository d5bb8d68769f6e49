#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace belay::fortran {

/// An array whose elements do not lie in a row, with a copy in which they do. belay binds the copy.
class Section {
 public:
  /// `steps` are the bytes from one index to the next, or all 0 for contiguous storage.
  static std::shared_ptr<Section> unless_contiguous(void* first, std::vector<std::uint64_t> shape,
                                                    std::vector<std::int64_t> steps,
                                                    std::size_t element_bytes);

  [[nodiscard]] void* copy() { return copy_.data(); }
  void copy_in();
  void copy_out();

 private:
  /// Calls `visit` with each stretch of the application's memory, its place in the copy, and its
  /// bytes.
  template <class Visit>
  void for_each_run(Visit visit);

  std::byte* first_ = nullptr;
  std::vector<std::uint64_t> shape_;  // Without the leading dimensions that lie in a row.
  std::vector<std::int64_t> steps_;
  std::size_t run_bytes_ = 0;
  std::vector<std::byte> copy_;
};

}  // namespace belay::fortran
