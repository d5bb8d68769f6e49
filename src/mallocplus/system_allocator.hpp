#pragma once

#include <cstddef>
#include <memory>

#include "belay/allocator.hpp"

namespace belay::detail {

inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
std::size_t page_bytes();

/// Maps large buffers itself, so that freeing one really gives the memory back. Pages stay
/// untouched until their first use, which puts them near the thread that uses them.
std::shared_ptr<Allocator> make_system_allocator(bool huge_pages);

}  // namespace belay::detail
