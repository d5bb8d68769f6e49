#include "disk/byte_order.hpp"

#include <algorithm>

namespace belay::detail {
namespace {

template <std::size_t width>
void swap_each(std::byte* numbers, std::size_t count) {
  for (; count > 0; --count, numbers += width) std::reverse(numbers, numbers + width);
}

void swap_numbers(std::size_t width, std::byte* numbers, std::size_t count) {
  if (width == 2) swap_each<2>(numbers, count);
  if (width == 4) swap_each<4>(numbers, count);
  if (width == 8) swap_each<8>(numbers, count);
}

}  // namespace

void swap_byte_order(const ElementType& type, std::span<std::byte> elements) {
  if (type.fields().empty()) {
    swap_numbers(size_of(type.scalar()), elements.data(), elements.size() / type.size());
    return;
  }
  for (std::size_t at = 0; at < elements.size(); at += type.size()) {
    for (const Field& member : type.fields()) {
      swap_numbers(size_of(member.scalar), &elements[at + member.offset], member.count);
    }
  }
}

}  // namespace belay::detail
