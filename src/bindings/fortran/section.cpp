#include "bindings/fortran/section.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "bindings/fortran/shaped_registry.hpp"

namespace belay::fortran {

std::shared_ptr<Section> Section::unless_contiguous(void* first, std::vector<std::uint64_t> shape,
                                                    std::vector<std::int64_t> steps,
                                                    std::size_t element_bytes) {
  const std::uint64_t elements = elements_of(shape);
  if (elements == 0 || std::ranges::none_of(steps, std::identity{})) return nullptr;
  std::size_t run_bytes = element_bytes;
  while (!shape.empty() && (shape.front() == 1 || std::cmp_equal(steps.front(), run_bytes))) {
    run_bytes *= shape.front();
    shape.erase(shape.begin());
    steps.erase(steps.begin());
  }
  if (shape.empty()) return nullptr;
  auto section = std::make_shared<Section>();
  section->first_ = static_cast<std::byte*>(first);
  section->shape_ = std::move(shape);
  section->steps_ = std::move(steps);
  section->run_bytes_ = run_bytes;
  section->copy_.resize(elements * element_bytes);
  section->copy_in();
  return section;
}

template <class Visit>
void Section::for_each_run(Visit visit) {
  std::array<std::uint64_t, limits::dimensions> index{};
  std::ptrdiff_t offset = 0;
  for (std::size_t place = 0; place < copy_.size(); place += run_bytes_) {
    visit(first_ + offset, &copy_[place], run_bytes_);
    for (std::size_t at = 0; at < shape_.size(); ++at) {
      offset += steps_[at];
      if (++index[at] < shape_[at]) break;
      offset -= steps_[at] * static_cast<std::ptrdiff_t>(std::exchange(index[at], 0));
    }
  }
}

void Section::copy_in() {
  for_each_run([](const std::byte* own, std::byte* copy, std::size_t bytes) {
    std::memcpy(copy, own, bytes);
  });
}

void Section::copy_out() {
  for_each_run([](std::byte* own, const std::byte* copy, std::size_t bytes) {
    std::memcpy(own, copy, bytes);
  });
}

}  // namespace belay::fortran
