#pragma once

#include <cstdint>

namespace belay::test {

/// This process's collective calls so far, in a test that links collective_counter.cpp.
std::uint64_t collectives();

}  // namespace belay::test
