// The part of ExactSum that runs in the kernel.

#include <algorithm>

#include "base/float_env.hpp"
#include "belay/exact_sum.hpp"
#include "encode/block_pass.hpp"

namespace belay {

void detail::add_term(ExactSum& sum, double term) { sum.add(term); }

void ExactSum::add(std::span<const double> terms) {
  using detail::block_bytes;
  const detail::DefaultFloatEnv float_env;
  const auto bytes = std::as_bytes(terms);
  for (std::size_t at = 0; at < bytes.size(); at += block_bytes) {
    detail::fastest_kernel().run({&bytes[at], nullptr, std::min(block_bytes, bytes.size() - at),
                                  false, false, detail::Lane::none, 0, 0, nullptr, nullptr, this});
  }
}

}  // namespace belay
